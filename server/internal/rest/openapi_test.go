package rest

import (
	"encoding/json"
	"flag"
	"net/http"
	"os"
	"reflect"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/getkin/kin-openapi/openapi3"
	"github.com/google/go-cmp/cmp"

	"github.com/sluice/sluice/internal/api"
	"github.com/sluice/sluice/internal/auth"
)

var update = flag.Bool("update", false, "rewrite openapi.json")

func TestTheOpenAPIFileDescribesTheRoutesAndTheirTypes(t *testing.T) {
	want, err := json.MarshalIndent(describe(routes(struct{ api.Service }{}, nil)), "", "  ")
	if want = append(want, '\n'); err == nil && *update {
		openAPI, err = want, os.WriteFile("openapi.json", want, 0o600)
	}
	if err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(string(want), string(openAPI)); diff != "" {
		t.Errorf("openapi.json is out of date; run this test with -update:\n%s", diff)
	}
	doc, err := openapi3.NewLoader().LoadFromData(openAPI)
	if err == nil {
		err = doc.Validate(t.Context())
	}
	if err != nil {
		t.Error(err)
	}
}

func describe(all []route) *openapi3.T {
	types := schemas{}
	doc := &openapi3.T{
		OpenAPI: "3.0.3", Info: &openapi3.Info{Title: "Sluice", Version: "1"}, Servers: openapi3.Servers{{URL: api.Root}},
		Security: openapi3.SecurityRequirements{{"token": {}}},
		Components: &openapi3.Components{
			Schemas:         openapi3.Schemas(types),
			SecuritySchemes: openapi3.SecuritySchemes{"token": {Value: &openapi3.SecurityScheme{Type: "http", Scheme: "bearer"}}},
		},
	}
	for _, r := range all {
		op := &openapi3.Operation{Summary: r.summary, Parameters: types.parameters(r.params)}
		if r.role == auth.Admin {
			op.Description = "For admins."
		}
		if r.body != nil {
			op.RequestBody = &openapi3.RequestBodyRef{Value: openapi3.NewRequestBody().WithRequired(true).WithJSONSchemaRef(types.of(r.body))}
		}
		reply := openapi3.NewResponse().WithDescription("Success").WithContent(openapi3.Content{r.media: {}})
		if r.reply != nil {
			reply.WithJSONSchemaRef(types.of(r.reply))
		}
		op.Responses = openapi3.NewResponses(openapi3.WithStatus(http.StatusOK, &openapi3.ResponseRef{Value: reply}),
			openapi3.WithName("default", openapi3.NewResponse().WithDescription("A refusal").WithJSONSchemaRef(types.of(reflect.TypeFor[api.Error]()))))
		doc.AddOperation(strings.NewReplacer(":id", "{id}", "*", "{pull}").Replace(r.path), r.method, op)
	}
	return doc
}

type schemas openapi3.Schemas

func (s schemas) parameters(params reflect.Type) (all openapi3.Parameters) {
	if params == nil {
		return nil
	}
	for _, field := range reflect.VisibleFields(params) {
		var parameter *openapi3.Parameter
		if name := field.Tag.Get("param"); name != "" {
			parameter = openapi3.NewPathParameter(strings.ReplaceAll(name, "*", "pull"))
		} else if name := field.Tag.Get("query"); name != "" {
			parameter = openapi3.NewQueryParameter(name)
		} else {
			continue
		}
		parameter.Schema = s.of(field.Type)
		all = append(all, &openapi3.ParameterRef{Value: parameter})
	}
	return all
}

var typeArgument = regexp.MustCompile(`\[(?:.*\.)?(\w+)\]`)

func (s schemas) of(t reflect.Type) *openapi3.SchemaRef {
	var schema *openapi3.Schema
	switch kind := t.Kind(); {
	case t == reflect.TypeFor[time.Time]():
		schema = openapi3.NewDateTimeSchema()
	case kind == reflect.Pointer:
		return s.of(t.Elem())
	case kind == reflect.Struct:
		name := typeArgument.ReplaceAllString(t.Name(), "Of$1")
		if s[name] == nil {
			s[name] = openapi3.NewObjectSchema().NewRef()
			s.addFields(s[name].Value, t)
		}
		return openapi3.NewSchemaRef("#/components/schemas/"+name, nil)
	case kind == reflect.Slice:
		schema = openapi3.NewArraySchema()
		schema.Items = s.of(t.Elem())
	case kind == reflect.Map:
		schema = openapi3.NewObjectSchema()
		schema.AdditionalProperties.Schema = s.of(t.Elem())
	case kind == reflect.String:
		schema = openapi3.NewStringSchema()
	case kind == reflect.Bool:
		schema = openapi3.NewBoolSchema()
	case kind == reflect.Float64:
		schema = openapi3.NewFloat64Schema()
	default:
		schema = openapi3.NewIntegerSchema()
	}
	return schema.NewRef()
}

func (s schemas) addFields(object *openapi3.Schema, t reflect.Type) {
	for _, field := range reflect.VisibleFields(t) {
		name, options, _ := strings.Cut(field.Tag.Get("json"), ",")
		if name == "" || name == "-" {
			continue
		}
		if object.Properties[name] = s.of(field.Type); options == "" {
			object.Required = append(object.Required, name)
		}
	}
}
