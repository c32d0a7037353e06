package surface

import (
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"slices"
	"strings"
	"testing"

	"github.com/axle/axle/internal/testing/apirecord"
)

func TestAPIIsAsRecorded(t *testing.T) {
	importer := compiled(t, token.NewFileSet())
	var lines []string
	for _, p := range packages(t) {
		if p.public() {
			pkg, err := importer.Import(p.ImportPath)
			if err != nil {
				t.Fatal(err)
			}
			lines = append(lines, promises(pkg)...)
		}
	}
	apirecord.Check(t, root+"/api/go.txt", lines)
}

// Each change here would break some program, so each must take a line away; and a compatible one must not.
func TestIncompatibleChangesLoseALine(t *testing.T) {
	of := func(source string) []string {
		files := token.NewFileSet()
		f, err := parser.ParseFile(files, "", "package p; "+source, 0)
		if err != nil {
			t.Fatal(err)
		}
		pkg, err := new(types.Config).Check("p", files, []*ast.File{f}, nil)
		if err != nil {
			t.Fatal(err)
		}
		return promises(pkg)
	}
	for _, c := range []struct {
		before, after string
		breaks        bool
	}{
		{"func F(a int)", "func F(b int); func G()", false},
		{"func F(int)", "func F(int, ...int)", true},
		{"func F[T int | bool](T) {}", "func F[T int](T) {}", true},
		{"const C = 1", "const C = 2", true},
		{"var V int", "var V int64", true},
		{"type T uint8", "type T int", true},
		{"type T interface{ A() }", "type T interface{ A(); B() }", true},
		{"type T struct{ A int }", "type T struct{ A, B int }", true},
		{"type T struct{ A int; _ struct{} }", "type T struct{ A, B int; _ struct{} }", false},
		{"type T struct{ a int }", "type T struct{ a []int }", true},
		{"type T int; func (T) M()", "type T int; func (*T) M()", true},
		{"type T = u; type u struct{ A, b int }", "type T = u; type u struct{ B, b int }", true},
		{"type T struct{ u }; type u struct{ A int }", "type T struct{ u }; type u struct{ B int }", true},
	} {
		after := of(c.after)
		if lost := slices.ContainsFunc(of(c.before), func(line string) bool { return !slices.Contains(after, line) }); lost != c.breaks {
			t.Errorf("%s to %s: lost a line: %v", c.before, c.after, lost)
		}
	}
}

// promises lists what a program may count on in a package, so that an incompatible change loses a line.
func promises(pkg *types.Package) []string {
	d := describer{pkg: pkg}
	for _, name := range pkg.Scope().Names() {
		if !token.IsExported(name) {
			continue
		}
		switch o := pkg.Scope().Lookup(name).(type) {
		case *types.Const:
			d.add("const %s %s = %s", name, d.text(o.Type()), o.Val().ExactString())
		case *types.Var:
			d.add("var %s %s", name, d.text(o.Type()))
		case *types.Func:
			d.add("func %s%s", name, d.signature(o.Signature()))
		case *types.TypeName:
			d.describeType(o)
		}
	}
	return d.lines
}

type describer struct {
	pkg   *types.Package
	lines []string
}

func (d *describer) add(format string, args ...any) {
	d.lines = append(d.lines, d.pkg.Name()+": "+fmt.Sprintf(format, args...))
}

func (d *describer) text(t types.Type) string {
	if s, ok := t.(*types.Signature); ok {
		return "func" + d.signature(s)
	}
	return types.TypeString(t, func(p *types.Package) string {
		if p == d.pkg {
			return ""
		}
		return p.Name()
	})
}

// signature leaves out the names of parameters, which no caller sees.
func (d *describer) signature(s *types.Signature) string {
	var generics, params, results []string
	for p := range s.TypeParams().TypeParams() {
		generics = append(generics, p.Obj().Name()+" "+d.text(p.Constraint()))
	}
	for v := range s.Params().Variables() {
		params = append(params, d.text(v.Type()))
	}
	if last := len(params) - 1; s.Variadic() {
		params[last] = "..." + strings.TrimPrefix(params[last], "[]")
	}
	for v := range s.Results().Variables() {
		results = append(results, d.text(v.Type()))
	}
	text := "(" + strings.Join(params, ", ") + ")"
	if generics != nil {
		text = "[" + strings.Join(generics, ", ") + "]" + text
	}
	if len(results) > 1 {
		return text + " (" + strings.Join(results, ", ") + ")"
	}
	return strings.TrimSpace(text + " " + strings.Join(results, ""))
}

func (d *describer) describeType(o *types.TypeName) {
	name, t := o.Name(), types.Unalias(o.Type())
	if named, ok := t.(*types.Named); o.IsAlias() && (!ok || !d.ours(named)) {
		d.add("type %s = %s", name, d.text(t))
		return
	}
	if s, ok := t.Underlying().(*types.Struct); ok {
		d.describeStruct(name, s)
	} else {
		d.add("type %s %s", name, d.text(t.Underlying()))
	}
	values := types.NewMethodSet(t)
	for m := range types.NewMethodSet(types.NewPointer(t)).Methods() {
		if f := m.Obj().(*types.Func); f.Exported() {
			receiver := name
			if values.Lookup(f.Pkg(), f.Name()) == nil {
				receiver = "*" + name
			}
			d.add("method (%s) %s%s", receiver, f.Name(), d.signature(f.Signature()))
		}
	}
}

// ours reports whether a type is this module's to change.
func (d *describer) ours(t *types.Named) bool {
	pkg := t.Obj().Pkg()
	return pkg == d.pkg || pkg != nil && strings.HasPrefix(pkg.Path(), module+"/internal/")
}

func (d *describer) describeStruct(name string, s *types.Struct) {
	d.add("type %s struct", name)
	if types.Comparable(s) {
		d.add("type %s is comparable", name)
	}
	if fields := d.describeFields(name, s); len(fields) == s.NumFields() {
		d.add("type %s takes the unkeyed literal {%s}", name, strings.Join(fields, ", "))
	}
}

// describeFields returns the names of the struct's own exported fields.
func (d *describer) describeFields(name string, s *types.Struct) (own []string) {
	for f := range s.Fields() {
		if f.Exported() {
			own = append(own, f.Name())
			d.add("field %s.%s %s", name, f.Name(), d.text(f.Type()))
		} else if inner, ok := f.Type().Underlying().(*types.Struct); ok && f.Embedded() {
			d.describeFields(name, inner)
		}
	}
	return own
}
