package surface

import (
	"go/ast"
	"go/doc"
	"go/parser"
	"go/token"
	"path/filepath"
	"slices"
	"testing"
)

func parse(t *testing.T, files *token.FileSet, dir string, names []string) (parsed []*ast.File) {
	for _, name := range names {
		f, err := parser.ParseFile(files, filepath.Join(dir, name), nil, parser.ParseComments)
		if err != nil {
			t.Fatal(err)
		}
		parsed = append(parsed, f)
	}
	return parsed
}

func TestPublicPackagesAreDocumentedAndHaveExamples(t *testing.T) {
	for _, p := range packages(t) {
		if !p.public() {
			continue
		}
		files := token.NewFileSet()
		if !slices.ContainsFunc(doc.Examples(parse(t, files, p.Dir, p.XTestGoFiles)...), func(e *doc.Example) bool { return e.Output != "" }) {
			t.Errorf("%s has no example that runs", p.Name)
		}
		pkg, err := doc.NewFromFiles(files, parse(t, files, p.Dir, p.GoFiles), p.ImportPath)
		if err != nil {
			t.Fatal(err)
		}
		check := func(name, comment string) {
			if comment == "" {
				t.Errorf("%s: %s has no comment", p.Name, name)
			}
		}
		check("the package", pkg.Doc)
		funcs, values := pkg.Funcs, slices.Concat(pkg.Consts, pkg.Vars)
		for _, typ := range pkg.Types {
			check(typ.Name, typ.Doc)
			funcs, values = slices.Concat(funcs, typ.Funcs, typ.Methods), slices.Concat(values, typ.Consts, typ.Vars)
		}
		for _, f := range funcs {
			check(f.Recv+" "+f.Name, f.Doc)
		}
		for _, group := range values {
			for _, spec := range group.Decl.Specs {
				v := spec.(*ast.ValueSpec)
				check(v.Names[0].Name, group.Doc+v.Doc.Text()+v.Comment.Text())
			}
		}
	}
}
