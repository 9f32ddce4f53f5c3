package terragrunt

import (
	"slices"
	"strings"

	"github.com/zclconf/go-cty/cty"

	"github.com/sluice/sluice/internal/repo/hclsafe"
	"github.com/sluice/sluice/internal/stack"
)

// backend is what is known of where the state is.
type backend struct {
	stack.Backend
	unknown []string
}

// unknownBackend has a type, since one without is local.
func unknownBackend() *backend {
	return &backend{stack.Backend{Type: "unknown"}, []string{"backend"}}
}

func (e *evaluation) setBackend(b *backend) { e.unit.Backend, e.unit.Unknown = &b.Backend, b.unknown }

func (s *scope) findBackend() {
	b, layer := s.generatedBackend()
	if state, stateLayer := s.remoteState(); stateLayer != nil {
		s.ownBackend = layer == s
		b, layer = s.withRemoteState(b, state), stateLayer
		encryption := fieldOf(state, "encryption")
		s.unit.Encrypts = state.IsKnown() && !encryption.IsNull()
	}
	// A role can decide the account, after which a bucket is often named.
	s.ownBackend = s.ownBackend || layer == s || s.doc.root.attributes["iam_role"] != nil ||
		slices.ContainsFunc(s.doc.root.all("terraform"), func(b *block) bool { return len(b.all("extra_arguments")) > 0 })
	if s.mayBeOverridden(layer) {
		b = unknownBackend()
	}
	if b == nil {
		return
	}
	if s.movesState() {
		for _, setting := range b.Settings {
			b.unknown = append(b.unknown, setting.Name)
		}
		b.Settings = nil
	}
	s.setBackend(b)
}

// remoteState returns the block or attribute that counts, and the file that holds it.
// No merge strategy mixes two.
func (s *scope) remoteState() (state cty.Value, from *scope) {
	for _, layer := range s.layers() {
		if value := layer.Value(layer.doc.root.attributes["remote_state"]); !value.IsNull() {
			state, from = value, layer
		}
		for _, b := range layer.doc.root.all("remote_state") {
			state, from = layer.fields(b.attributes), layer
		}
	}
	return state, from
}

// withRemoteState puts its settings on top of a generated block's, as -backend-config does.
func (s *scope) withRemoteState(b *backend, state cty.Value) *backend {
	kind, ok := hclsafe.Text(fieldOf(state, "backend"))
	if !ok {
		return unknownBackend()
	}
	if b == nil || b.Type != kind {
		b = &backend{Backend: stack.Backend{Type: kind}}
	}
	config, known := fieldsOf(fieldOf(state, "config"))
	if !known {
		b.Settings, b.unknown = nil, []string{"config"}
	}
	for _, name := range sortedKeys(config) {
		b.add(name, config[name])
	}
	return b
}

func (b *backend) add(name string, value cty.Value) {
	text, isText := hclsafe.Text(value)
	switch {
	case isText && isSettled(text):
		b.Settings = append(b.Settings, stack.Setting{Name: name, Value: text})
	case isText || !value.IsKnown():
		b.unknown = append(b.unknown, name)
	case isObject(value):
		fields := value.AsValueMap()
		for _, field := range sortedKeys(fields) {
			b.add(name+"."+field, fields[field])
		}
	}
}

// generator is a generate block, or one field of the attribute.
type generator struct {
	*scope
	attributes map[string]expression
}

func (s *scope) generators() map[string]generator {
	generators := map[string]generator{}
	for _, layer := range s.layers() {
		expr := layer.doc.root.attributes["generate"]
		labelled, known := fieldsOf(layer.Value(expr))
		if !known {
			generators[""] = generator{layer, map[string]expression{"contents": expr}}
		}
		for label, value := range labelled {
			g := generator{layer, map[string]expression{}}
			fields, known := fieldsOf(value)
			if !known {
				fields["contents"] = cty.DynamicVal
			}
			for name, field := range fields {
				g.attributes[name] = hclsafe.Literal(field)
			}
			if contents := layer.field(layer.field(expr, label), "contents"); contents != nil {
				g.attributes["contents"] = contents
			}
			generators[label] = g
		}
		for _, b := range layer.doc.root.all("generate") {
			generators[b.label] = generator{layer, b.attributes}
		}
	}
	return generators
}

func (s *scope) generatedBackend() (found *backend, from *scope) {
	generators := s.generators()
	for _, label := range sortedKeys(generators) {
		g := generators[label]
		disabled, certain := truthOf(g.Value(g.attributes["disable"]))
		if disabled {
			continue
		}
		name, contents := g.text(g.attributes["path"]), g.text(g.attributes["contents"])
		b := g.backendIn(name, contents)
		if b == nil && found == nil && hasUnknown(contents) && suggestsBackend(label+" "+name) || b != nil && !certain {
			b = unknownBackend()
		}
		if b != nil {
			found, from = b, g.scope
		}
	}
	return found, from
}

func suggestsBackend(name string) bool {
	return strings.Contains(name, "backend") || strings.Contains(name, "state")
}

// backendIn reads generated code, which may have unknown parts.
func (s *scope) backendIn(name, code string) *backend {
	if !strings.Contains(code, "backend") && !strings.Contains(code, "cloud") || !s.spend(len(code)/bytesPerParseStep) {
		return nil
	}
	as := nativeConfig
	if strings.HasSuffix(name, ".json") {
		as = jsonConfig
	}
	doc := parse([]byte(code), as)
	for _, terraform := range doc.root.all("terraform") {
		if blocks := terraform.all("backend", "cloud"); len(blocks) > 0 {
			declared := blocks[0]
			b := &backend{Backend: stack.Backend{Type: declared.kind}}
			if declared.kind == "backend" {
				b.Type = declared.label
			}
			if doc.fault != nil || !isSettled(b.Type) || b.Type == "" {
				return unknownBackend()
			}
			s.addSettings(b, "", declared)
			return b
		}
	}
	if doc.fault != nil && strings.Contains(code, `backend "`) {
		return unknownBackend()
	}
	return nil
}

func (s *scope) addSettings(b *backend, prefix string, declared *block) {
	for _, name := range sortedKeys(declared.attributes) {
		b.add(prefix+name, s.constant(declared.attributes[name]))
	}
	for _, inner := range declared.blocks {
		s.addSettings(b, prefix+inner.kind+".", inner)
	}
}

// movesState reports whether extra arguments may point Terraform at another state.
func (s *scope) movesState() bool {
	moves := false
	for _, layer := range s.layers() {
		for _, terraform := range layer.doc.root.all("terraform") {
			for _, extra := range terraform.all("extra_arguments") {
				layer.eachItem(extra.attributes["arguments"], func(argument string) {
					moves = moves || strings.Contains(argument, "-backend-config")
				})
				variables, _ := fieldsOf(layer.Value(extra.attributes["env_vars"]))
				_, setsWorkspace := variables["TF_WORKSPACE"]
				moves = moves || setsWorkspace
			}
		}
	}
	return moves
}
