package plandiff

import (
	"encoding/json"
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"

	tfjson "github.com/hashicorp/terraform-json"

	"github.com/sluice/sluice/internal/secret"
)

const (
	maxChangeBytes = 64 << 10
	// attributeBytes is what an attribute or a line counts for, apart from its text.
	attributeBytes = 64
	// A shorter sensitive value, such as "1", is in too many others by chance.
	minEcho = 4
	// A longer value is no common word.
	maxCommon = 64
)

var (
	plainKey = regexp.MustCompile(`^[A-Za-z_][\w-]*$`)
	lastKey  = regexp.MustCompile(`([\w-]+|\["[\w.-]+"\])$`)
)

// node is one place in a change's values, which are decoded JSON. The last three
// mirror them, with true where all below is unknown or sensitive.
type node struct{ before, after, unknown, beforeMarks, afterMarks any }

func (n node) child(pick func(any) any) node {
	return node{pick(n.before), pick(n.after), pick(n.unknown), pick(n.beforeMarks), pick(n.afterMarks)}
}

type comparison struct {
	mask     func(string) string
	unmarked bool
	forcing  []string
	// secrets are the change's sensitive strings. Providers copy some to attributes that have no mark.
	secrets []string

	attributes     []Attribute
	bytes, omitted int
}

func compare(change *tfjson.Change, unmarked bool, mask func(string) string) (attributes []Attribute, omitted int) {
	c := comparison{mask: mask, unmarked: unmarked}
	c.collect(change.Before, change.BeforeSensitive)
	c.collect(change.After, change.AfterSensitive)
	for _, steps := range change.ReplacePaths {
		path := ""
		for _, step := range list(steps) {
			if key, ok := step.(string); ok {
				path = c.keyPath(path, key)
			} else {
				path += "[" + spell(step) + "]"
			}
		}
		c.forcing = append(c.forcing, path)
	}
	root := node{change.Before, change.After, change.AfterUnknown, change.BeforeSensitive, change.AfterSensitive}
	c.walk("", root)
	return c.attributes, c.omitted
}

func (c *comparison) walk(path string, n node) {
	if !anyTrue(n.unknown) && reflect.DeepEqual(n.before, n.after) && anyTrue(n.beforeMarks) == anyTrue(n.afterMarks) {
		return
	}
	// Keys can be secrets too, so nothing below a mark is looked at.
	whole := n.beforeMarks == true || n.afterMarks == true || n.unknown == true || c.unmarked && path != ""
	keys := slices.Concat(keysOf(n.before), keysOf(n.after), keysOf(n.unknown))
	length := max(len(list(n.before)), len(list(n.after)), len(list(n.unknown)))
	switch {
	case !whole && len(keys) > 0 && fits[map[string]any](n):
		slices.Sort(keys)
		for _, key := range slices.Compact(keys) {
			c.walk(c.keyPath(path, key), n.child(func(v any) any { return object(v)[key] }))
		}
	case !whole && length > 0 && fits[[]any](n):
		for i := range length {
			c.walk(path+"["+strconv.Itoa(i)+"]", n.child(func(v any) any { return item(v, i) }))
		}
	// A created or deleted object has an empty value for much that was never set.
	case n.unknown != true && path != "" && (n.before == nil && empty(n.after) || n.after == nil && empty(n.before)):
	default:
		c.add(path, n)
	}
}

func (c *comparison) add(path string, n node) {
	forces := slices.ContainsFunc(c.forcing, func(forcing string) bool { return within(path, forcing) || within(forcing, path) })
	if c.bytes > maxChangeBytes && (!forces || c.bytes > 2*maxChangeBytes) {
		c.omitted++
		return
	}
	a := Attribute{Path: clip(path, maxStored), Unknown: anyTrue(n.unknown), ForcesReplacement: forces}
	a.Sensitive = c.unmarked || anyTrue(n.beforeMarks) || anyTrue(n.afterMarks) || c.echoes(n.before) || c.echoes(n.after)
	// A common value is masked only under certain names.
	name := strings.Trim(lastKey.FindString(path), `["]`)
	a.Sensitive = a.Sensitive || slices.ContainsFunc([]any{n.before, n.after}, func(value any) bool {
		text := spell(value)
		if _, isNumber := value.(json.Number); isNumber && c.mask(text) != text {
			return true
		}
		return len(text) <= maxCommon && c.mask(text) == text && strings.HasSuffix(strings.TrimSuffix(c.mask(name+" = "+text), `"`), secret.Masked)
	})
	if !a.Sensitive {
		a.setValues(n.before, n.after, c.mask)
	}
	c.bytes += attributeBytes*(1+len(a.Lines)) + len(a.Path) + len(a.Before) + len(a.After)
	for _, line := range a.Lines {
		c.bytes += len(line.Text)
	}
	c.attributes = append(c.attributes, a)
}

func (c *comparison) keyPath(path, key string) string {
	if c.echoes(key) {
		return path + "[(sensitive)]"
	}
	if key = c.mask(key); !plainKey.MatchString(key) {
		return path + "[" + spell(key) + "]"
	}
	return strings.TrimPrefix(path+"."+key, ".")
}

func (c *comparison) collect(value, marks any) {
	if text, ok := value.(string); ok && marks == true && len(text) >= minEcho {
		c.secrets = append(c.secrets, text)
	}
	below := func(mark any) any {
		if marks == true {
			return true
		}
		return mark
	}
	for key, inner := range object(value) {
		c.collect(inner, below(object(marks)[key]))
	}
	for i, inner := range list(value) {
		c.collect(inner, below(item(marks, i)))
	}
}

func (c *comparison) echoes(value any) bool {
	return len(c.secrets) > 0 && anyLeaf(value, func(leaf any) bool {
		text, _ := leaf.(string)
		return slices.ContainsFunc(c.secrets, func(secret string) bool { return strings.Contains(text, secret) })
	})
}

func within(path, outer string) bool {
	rest, ok := strings.CutPrefix(path, outer)
	return ok && (rest == "" || rest[0] == '.' || rest[0] == '[')
}

// fits reports whether both sides are null or a T.
func fits[T any](n node) bool {
	_, before := n.before.(T)
	_, after := n.after.(T)
	return (before || n.before == nil) && (after || n.after == nil)
}

func anyTrue(marks any) bool { return anyLeaf(marks, func(leaf any) bool { return leaf == true }) }

// anyLeaf tests keys too.
func anyLeaf(value any, test func(any) bool) bool {
	switch value := value.(type) {
	case map[string]any:
		for key, inner := range value {
			if test(key) || anyLeaf(inner, test) {
				return true
			}
		}
		return false
	case []any:
		return slices.ContainsFunc(value, func(inner any) bool { return anyLeaf(inner, test) })
	}
	return test(value)
}

func empty(value any) bool { return !anyLeaf(value, func(leaf any) bool { return leaf != nil }) }

func keysOf(value any) []string { return slices.Collect(maps.Keys(object(value))) }

func object(value any) map[string]any {
	fields, _ := value.(map[string]any)
	return fields
}

func list(value any) []any {
	items, _ := value.([]any)
	return items
}

func item(value any, i int) any {
	if items := list(value); i < len(items) {
		return items[i]
	}
	return nil
}
