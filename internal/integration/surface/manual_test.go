package surface

import (
	"errors"
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

var (
	goBlock = regexp.MustCompile("(?ms)^```go\n(.*?)^```$")
	anyCode = regexp.MustCompile("(?ms)^```.*?^```$|`[^`\n]+`")
	link    = regexp.MustCompile(`\]\(([^):#]*)(?:#([^)]*))?\)`)
	heading = regexp.MustCompile(`(?m)^#+ (.*)$`)
	notSlug = regexp.MustCompile(`[^\pL\pN _-]`)
	mention = regexp.MustCompile("`\\*?([a-z]+)\\.([A-Z]\\w*)")
)

func read(t *testing.T, path string) string {
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

// pages returns the text of the README, the changelog and each page of the manual, by path.
func pages(t *testing.T) map[string]string {
	paths, _ := filepath.Glob(root + "/docs/*.md")
	internals, _ := filepath.Glob(root + "/docs/internals/*.md")
	all := make(map[string]string)
	for _, path := range slices.Concat(paths, internals, []string{root + "/README.md", root + "/CHANGELOG.md"}) {
		all[path] = read(t, path)
	}
	return all
}

// compiler checks blocks of code: whole programs, declarations, or statements that use the names in testdata/given.go.
type compiler struct {
	files    *token.FileSet
	importer types.Importer
	given    string
}

func newCompiler(t *testing.T) compiler {
	files := token.NewFileSet()
	return compiler{files, compiled(t, files), read(t, "testdata/given.go")}
}

func (c compiler) compile(place, code string) error {
	directive := "\n//line " + place + "\n"
	if strings.HasPrefix(code, "package ") {
		return c.check(directive+code, true)
	}
	if strings.HasPrefix(code, "func ") || strings.HasPrefix(code, "type ") {
		return c.check(c.given+directive+code, false)
	}
	err := c.check(c.given+"func _() error {"+directive+code+"panic(0)}", false)
	if err != nil && c.check(c.given+"func _() (any, error) {"+directive+code+"panic(0)}", false) == nil {
		return nil
	}
	return err
}

// check lets a fragment leave variables and imports unused.
func (c compiler) check(source string, whole bool) error {
	f, err := parser.ParseFile(c.files, "", source, 0)
	if err != nil {
		return err
	}
	config := types.Config{Importer: c.importer, Error: func(e error) {
		if whole || !strings.Contains(e.Error(), " and not used") {
			err = errors.Join(err, e)
		}
	}}
	_, _ = config.Check("manual", c.files, []*ast.File{f}, nil)
	return err
}

func TestCodeInTheManualCompiles(t *testing.T) {
	c, blocks := newCompiler(t), 0
	for path, text := range pages(t) {
		for _, at := range goBlock.FindAllStringSubmatchIndex(text, -1) {
			blocks++
			if err := c.compile(fmt.Sprintf("%s:%d", path, 1+strings.Count(text[:at[2]], "\n")), text[at[2]:at[3]]); err != nil {
				t.Error(err)
			}
		}
	}
	if blocks == 0 {
		t.Error("found no code")
	}
	for _, wrong := range []string{"x.Levitate()\n", "x.Sum(0.5)\n", "return x\n", "package main\nimport \"os\"\nfunc main() {}\n"} {
		if c.compile("wrong.md:1", wrong) == nil {
			t.Errorf("%q compiled", wrong)
		}
	}
}

func TestNamesInTheManualExist(t *testing.T) {
	importer, scopes := compiled(t, token.NewFileSet()), make(map[string]*types.Scope)
	for _, p := range packages(t) {
		if p.public() {
			pkg, err := importer.Import(p.ImportPath)
			if err != nil {
				t.Fatal(err)
			}
			scopes[p.Name] = pkg.Scope()
		}
	}
	for path, text := range pages(t) {
		for _, m := range mention.FindAllStringSubmatch(text, -1) {
			if scope := scopes[m[1]]; scope != nil && scope.Lookup(m[2]) == nil {
				t.Errorf("%s mentions %s.%s, which does not exist", path, m[1], m[2])
			}
		}
	}
}

// listing returns the page that must link to the one at path, if any, and the link's target.
func listing(path string) (index, target string) {
	name := filepath.Base(path)
	switch filepath.Dir(path) {
	case filepath.Join(root, "docs", "internals"):
		return "docs/contributing.md", "internals/" + name
	case filepath.Join(root, "docs"):
		if name == "onnx-operators.md" {
			return "docs/onnx.md", name
		}
		return "README.md", "docs/" + name
	}
	return "", ""
}

func TestLinksInTheManualLeadSomewhere(t *testing.T) {
	all := pages(t)
	for path, text := range all {
		if index, target := listing(path); index != "" && !strings.Contains(all[root+"/"+index], "]("+target) {
			t.Errorf("%s does not list %s", index, target)
		}
		for _, m := range link.FindAllStringSubmatch(anyCode.ReplaceAllString(text, ""), -1) {
			target := path
			if m[1] != "" {
				target = filepath.Join(filepath.Dir(path), m[1])
			}
			named := func(h []string) bool {
				return strings.ReplaceAll(notSlug.ReplaceAllString(strings.ToLower(h[1]), ""), " ", "-") == m[2]
			}
			if _, err := os.Stat(target); err != nil || m[2] != "" && !slices.ContainsFunc(heading.FindAllStringSubmatch(all[target], -1), named) {
				t.Errorf("%s links to %s#%s, which does not exist", path, m[1], m[2])
			}
		}
	}
}
