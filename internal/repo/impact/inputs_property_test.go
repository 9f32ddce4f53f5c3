package impact_test

import (
	"flag"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/sluice/sluice/internal/repo/git"
	"github.com/sluice/sluice/internal/repo/impact"
)

// knownRepo is a generated repository that knows what each stack reads.
type knownRepo struct {
	t      *rapid.T
	tree   wholeTree
	config string
	stacks []string
	// readers are the stacks that read a path, or would if it existed.
	readers map[string][]string
	// guessers are the stacks with a path that the environment can change, which other changes to data may select too.
	guessers []string
	// data are the paths that may become anything, and code those that must stay valid.
	data, code []string
	serial     int
}

// plainFolders can stand in a command or a glob; oddFolders cannot.
var (
	plainFolders = []string{"shared", "docs", "ignored", "deep/er/still"}
	oddFolders   = []string{"my files", "ünï", `quo"te`, "tab\there", "new\nline", "[x]*", "-dash"}
)

func (r *knownRepo) next() int { r.serial++; return r.serial }

func (r *knownRepo) addCode(name, text string, readers ...string) {
	r.tree.write(name, text)
	r.readers[name], r.code = append(r.readers[name], readers...), append(r.code, name)
}

// pickData returns an existing data file, or a new one that may be absent.
func (r *knownRepo) pickData(plain bool) string {
	if !plain && len(r.data) > 0 && rapid.Bool().Draw(r.t, "shared") {
		return rapid.SampledFrom(r.data).Draw(r.t, "data")
	}
	folders := plainFolders
	if !plain {
		folders = slices.Concat(plainFolders, oddFolders)
	}
	name := fmt.Sprintf("%s/f%d.%s", rapid.SampledFrom(folders).Draw(r.t, "folder"), r.next(), rapid.SampledFrom([]string{"json", "md", "sh"}).Draw(r.t, "extension"))
	if rapid.IntRange(0, 4).Draw(r.t, "present") < 4 {
		r.tree.write(name, "content")
	}
	r.data = append(r.data, name)
	return name
}

func upFrom(dir string) string { return strings.Repeat("../", strings.Count(dir, "/")+1) }

// addRead makes the module in dir, which the stacks in root run, read one more file.
func (r *knownRepo) addRead(root, dir string, readers []string) {
	ways := []string{"bare", "module", "cwd", "local", "default", "each", "template", "link", "json", "indirect", "command", "fileset", "unknown"}
	way := rapid.SampledFrom(ways).Draw(r.t, "way")
	name, id := r.pickData(way == "command" || way == "fileset"), r.next()
	bare, file := upFrom(root)+name, fmt.Sprintf("%s/r%d.tf", dir, id)
	function := rapid.SampledFrom([]string{"file", "filebase64", "filemd5", "filesha256", "fileexists"}).Draw(r.t, "function")
	var before, arguments string
	value := func(format string, args ...any) { arguments = "value = " + fmt.Sprintf(format, args...) }
	switch way {
	case "bare":
		value("%s(%q)", function, bare)
	case "module":
		value("%s(%q)", function, "${path.module}/"+upFrom(dir)+name)
	case "cwd":
		value(`%s(join("/", [path.cwd, %q]))`, function, bare)
	case "local":
		before = fmt.Sprintf("locals {\n  d%d = %q\n}\n", id, "${path.module}/"+upFrom(dir)+path.Dir(name))
		value(`%s("${local.d%d}/%s")`, function, id, path.Base(name))
	case "default":
		r.guessers = append(r.guessers, readers...)
		before = fmt.Sprintf("variable \"v%d\" {\n  default = %q\n}\n", id, name)
		value(`%s("%s${var.v%d}")`, function, upFrom(root), id)
	case "each":
		value("%s(\"%s${each.value}\")\nfor_each = toset([%q])", function, upFrom(root), name)
	case "template":
		template := fmt.Sprintf("templates/t%d.tpl", id)
		r.addCode(template, "${"+function+"(p)}", readers...)
		value(`templatefile(%q, {p = "%s${%q}"})`, upFrom(root)+template, upFrom(root), name)
	case "link":
		link := fmt.Sprintf("links/l%d", id)
		r.tree[link], r.readers[link] = treeEntry{git.Symlink, "../" + path.Dir(name)}, readers
		value("%s(%q)", function, upFrom(root)+link+"/"+path.Base(name))
	case "indirect":
		index := fmt.Sprintf("indexes/i%d.json", id)
		r.addCode(index, fmt.Sprintf("[%q]", bare), readers...)
		value("%s(jsondecode(file(%q))[0])", function, upFrom(root)+index)
	case "command":
		arguments = fmt.Sprintf("provisioner \"local-exec\" {\n  command = \"sh %s ${self.id}\"\n}", bare)
	case "fileset":
		value("fileset(%q, %q)", upFrom(root)+path.Dir(name), strings.TrimSuffix(path.Base(name), path.Ext(name))+".*")
	case "unknown":
		value(`%s("${%q}.${data.a.b.c}")`, function, strings.TrimSuffix(bare, path.Ext(name)))
	}
	text := fmt.Sprintf("%sresource \"a\" \"r%d\" {\n%s\n}\n", before, id, arguments)
	if way == "json" {
		file, text = file+".json", fmt.Sprintf(`{"output": {"o%d": {"value": %q}}}`, id, fmt.Sprintf("${%s(%q)}", function, bare))
	}
	r.addCode(file, text, readers...)
	r.readers[name] = append(r.readers[name], readers...)
}

func (r *knownRepo) addModule(root, dir string, readers []string, depth int) {
	for range rapid.IntRange(0, 2).Draw(r.t, "reads") {
		r.addRead(root, dir, readers)
	}
	text := code
	if depth < 2 && rapid.Bool().Draw(r.t, "calls") {
		callee := fmt.Sprint("modules/m", r.next())
		text += calls(upFrom(dir) + callee)
		r.addModule(root, callee, readers, depth+1)
	}
	r.addCode(dir+"/main.tf", text, readers...)
}

func (r *knownRepo) addStack(dir string) {
	names := []string{dir}
	if rapid.IntRange(0, 3).Draw(r.t, "tenants") == 3 {
		names = []string{dir + ":x", dir + ":y"}
		r.config += fmt.Sprintf("- {dir: %q, tenants: tenants/*.tfvars}\n", dir)
		r.addCode(dir+"/logo.tf", fmt.Sprintf("variable \"logo\" {}\nlocals {\n  logo = file(\"%s${var.logo}\")\n}\n", upFrom(dir)), names...)
		for _, name := range names {
			logo := r.pickData(false)
			r.readers[logo] = append(r.readers[logo], name)
			r.addCode(dir+"/tenants/"+name[len(dir)+1:]+".tfvars", fmt.Sprintf("logo = %q\n", logo), name)
		}
	}
	r.stacks = append(r.stacks, names...)
	r.addModule(dir, dir, names, 0)
	own := dir + "/" + rapid.SampledFrom([]string{".terraform.lock.hcl", "x.auto.tfvars", "files/own.txt"}).Draw(r.t, "own")
	r.addCode(own, "", names...)
	r.addCode(dir+"/README.md", "")
	r.readers[".tool-versions"] = append(r.readers[".tool-versions"], names...)
}

func drawKnownRepo(t *rapid.T) *knownRepo {
	r := &knownRepo{t: t, tree: wholeTree{}, readers: map[string][]string{}}
	for _, dir := range rapid.SliceOfNDistinct(rapid.SampledFrom([]string{"a", "a/nested", "envs/prod/app", "envs/my app", "b"}), 2, 5, rapid.ID).Draw(t, "stacks") {
		r.addStack(dir)
	}
	r.pickData(false)
	r.addCode(".tool-versions", "")
	r.tree.write(yaml, "ignore: [ignored]\nstacks:\n- {dir: '**'}\n"+r.config)
	return r
}

// change returns the tree after one change, and the paths whose content that alters.
func (r *knownRepo) change() (wholeTree, []string) {
	tree := maps.Clone(r.tree)
	if rapid.IntRange(0, 3).Draw(r.t, "of code") == 3 {
		name := rapid.SampledFrom(r.code).Draw(r.t, "path")
		if rapid.Bool().Draw(r.t, "mode only") {
			tree[name] = treeEntry{executableMode, tree[name].content}
		} else {
			tree.write(name, tree[name].content+"\n")
		}
		return tree, []string{name}
	}
	name, other := rapid.SampledFrom(r.data).Draw(r.t, "path"), rapid.SampledFrom(r.data).Draw(r.t, "other path")
	old, existed := tree[name]
	switch how := rapid.SampledFrom([]string{"write", "delete", "mode", "rename", "copy", "link", "directory", "submodule"}).Draw(r.t, "how"); {
	case how == "write" || !existed:
		tree.write(name, "new content")
	case how == "delete":
		delete(tree, name)
	case how == "mode":
		tree[name] = treeEntry{executableMode, old.content}
	case how == "rename" || how == "copy":
		if how == "rename" {
			delete(tree, name)
		}
		tree[other] = old
	case how == "link":
		tree[name] = treeEntry{git.Symlink, upFrom(path.Dir(name)) + "elsewhere"}
		tree.write("elsewhere", old.content)
	case how == "directory":
		delete(tree, name)
		tree.write(name+"/inner", old.content)
	default:
		tree[name] = treeEntry{git.Submodule, strings.Repeat("1", 40)}
	}
	return tree, slices.DeleteFunc([]string{name, other}, func(name string) bool { return tree[name] == r.tree[name] })
}

// presetRapid sets a flag for one test, unless the command line has.
func presetRapid(t *testing.T, name, value string) {
	t.Helper()
	if f := flag.Lookup(name); f.Value.String() == f.DefValue {
		check(t, f.Value.Set(value))
		t.Cleanup(func() { check(t, f.Value.Set(f.DefValue)) })
	}
}

// Explore further with: go test -run TestExactlyTheReaders -rapid.seed=N -rapid.checks=1000
func TestExactlyTheReadersOfAChangeAreSelected(t *testing.T) {
	presetRapid(t, "rapid.seed", "1")
	presetRapid(t, "rapid.checks", "20")
	im, analyzer := newImporter(t), impact.NewAnalyzer(nil)
	rapid.Check(t, func(rt *rapid.T) {
		r := drawKnownRepo(rt)
		trees, altered := []wholeTree{r.tree}, [][]string{nil}
		for range 4 {
			tree, paths := r.change()
			trees, altered = append(trees, tree), append(altered, paths)
		}
		commits := im.commit(trees...)
		for i := 1; i < len(commits); i++ {
			var want, got []string
			for _, name := range altered[i] {
				want = append(want, r.readers[name]...)
			}
			slices.Sort(want)
			report, err := analyzer.Analyze(t.Context(), im.repo, impact.Change{
				Repo: "example.com/acme/infra", Base: commits[0], Trusted: commits[0], Changed: commits[i], Result: commits[i], DefaultBranch: "main",
			})
			if err != nil {
				rt.Fatal(err)
			}
			for _, s := range report.Stacks {
				if s.Error != "" || s.Removed {
					rt.Fatalf("%s is removed or broken: %s", s.Name, s.Error)
				}
				isGuess := slices.Contains(r.guessers, s.Name) && !slices.Contains(want, s.Name) && !slices.Contains(r.code, append(altered[i], "")[0])
				if len(s.Because) > 0 && !isGuess {
					got = append(got, s.Name)
				}
			}
			if want = slices.Compact(want); len(report.Stacks) != len(r.stacks) || !slices.Equal(got, want) {
				rt.Fatalf("changing %q gave %s, want %q of %q\n%q", altered[i], selection(report), want, r.stacks, r.tree)
			}
		}
	})
}
