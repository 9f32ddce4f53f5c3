package golden

import (
	"go/importer"
	"go/token"
	"go/types"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
)

func TestExportedNamesArePinned(t *testing.T) {
	const module = "github.com/sluice/sluice/"
	list := func(args ...string) []string {
		out, err := exec.CommandContext(t.Context(), "go", append([]string{"list"}, args...)...).Output()
		if err != nil {
			t.Fatal(err)
		}
		return strings.Fields(string(out))
	}
	public := slices.DeleteFunc(list("-f", `{{if and .GoFiles (ne .Name "main")}}{{.ImportPath}}{{end}}`, module+"..."),
		func(path string) bool { return strings.Contains(path, "/internal/") })
	compiled := list(append([]string{"-export", "-f", "{{.Export}}"}, public...)...)
	var lines []string
	for i, path := range public {
		pkg, err := importer.ForCompiler(token.NewFileSet(), "gc", func(string) (io.ReadCloser, error) { return os.Open(compiled[i]) }).Import(path)
		if err != nil {
			t.Fatal(err)
		}
		for _, name := range slices.DeleteFunc(pkg.Scope().Names(), func(name string) bool { return !token.IsExported(name) }) {
			full := strings.TrimPrefix(path, module) + "." + name
			lines = append(lines, full+typeOf(pkg.Scope().Lookup(name)))
			for _, member := range membersOf(pkg.Scope().Lookup(name)) {
				if member.Exported() {
					lines = append(lines, full+"."+member.Name()+typeOf(member))
				}
			}
		}
	}
	Pin(t, "exports", lines)
}

// typeOf gives nothing for a type, whose members have lines of their own.
func typeOf(object types.Object) string {
	if _, isType := object.(*types.TypeName); isType {
		return ""
	}
	return " " + types.TypeString(object.Type(), (*types.Package).Name)
}

// membersOf gives a type's methods and fields.
func membersOf(object types.Object) (members []types.Object) {
	if _, isType := object.(*types.TypeName); !isType {
		return nil
	}
	for _, receiver := range []types.Type{object.Type(), types.NewPointer(object.Type())} {
		for method := range types.NewMethodSet(receiver).Methods() {
			members = append(members, method.Obj())
		}
	}
	if record, ok := object.Type().Underlying().(*types.Struct); ok {
		for field := range record.Fields() {
			members = append(members, field)
		}
	}
	return members
}
