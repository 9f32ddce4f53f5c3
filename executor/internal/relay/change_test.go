package relay

import (
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
)

// recorder notes what it is shown, and what the provider is asked, in order.
type recorder struct {
	seen                []string
	beforeErr, afterErr error
}

func (*recorder) Watches(_, resourceType string) bool { return resourceType == "x" }

func (r *recorder) Before(_ context.Context, c *Change) error {
	r.seen = append(r.seen, fmt.Sprintf("%s %s v%d %t %#v %s", c.Provider, c.Type, c.SchemaVersion, c.Prior.IsNull(), c.Planned.GetAttr("id"), c.Private))
	return r.beforeErr
}

func (r *recorder) After(ctx context.Context, _ *Change, reply Reply) error {
	exists, err := reply.Exists(ctx)
	r.seen = append(r.seen, fmt.Sprintf("%#v %s %#v v%d %t %t %v",
		reply.New.GetAttr("id"), reply.Private, reply.Identity.Value.GetAttr("id"), reply.Identity.SchemaVersion, reply.Failed, exists, err))
	return r.afterErr
}

func TestObserverIsShownAChange(t *testing.T) {
	value := func(id string) []byte { return message(valueJSONField, []byte(`{"id":"`+id+`"}`)) }
	id := message(2, slices.Concat(message(1, []byte("id")), message(2, []byte(`"string"`))))
	named := func(schema ...[]byte) []byte {
		return slices.Concat(message(1, []byte("x")), message(2, slices.Concat(schema...)))
	}
	state, private, identity := value("new"), []byte("kept"), message(1, value("who"))
	applied := frame(slices.Concat(message(1, state), message(2, private), message(5, identity)))

	ask := func(r *recorder, resourceType string, later ...Observer) (frame, error) {
		conn, err := grpc.NewClient("passthrough:///unused", grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithUnaryInterceptor(
			func(_ context.Context, method string, request, reply any, _ *grpc.ClientConn, _ grpc.UnaryInvoker, _ ...grpc.CallOption) error {
				r.seen = append(r.seen, path.Base(method))
				asked, _ := request.(*frame)
				answer, _ := reply.(*frame)
				if *answer = applied; path.Base(method) == "ReadResource" {
					if want := slices.Concat(message(1, []byte("x")), message(2, state), message(3, private), message(6, identity)); string(*asked) != string(want) {
						t.Errorf("the read was %q, want %q", *asked, want)
					}
					*answer = message(1, state)
				}
				return nil
			}))
		must(t, err)
		defer conn.Close()
		p := &provider{relay: &Relay{}, address: "p", schemas: &schemas{traits: traits{Protocol: 6}, replies: map[string]frame{
			schemaCall(6):  message(2, named([]byte{1 << 3, 4}, message(2, id))),
			identitiesCall: message(1, named([]byte{1 << 3, 2}, id)),
		}}}
		p.relay.Observe(r)
		for _, observer := range later {
			p.relay.Observe(observer)
		}
		request := slices.Concat(message(1, []byte(resourceType)), message(3, value("planned")), message(5, []byte("hint")))
		return observeChange(t.Context(), exchange{provider: p, to: &process{conn: conn}, service: "/tfplugin6.Provider", request: request})
	}

	r := &recorder{afterErr: errors.New("Summary\nDetail")}
	answer, err := ask(r, "x")
	must(t, err)
	want := []string{
		`p x v4 true cty.StringVal("planned") hint`, applyCall, "ReadResource", `cty.StringVal("new") kept cty.StringVal("who") v2 false true <nil>`,
	}
	if !slices.Equal(r.seen, want) {
		t.Errorf("saw %q, want %q", r.seen, want)
	}
	if !strings.HasPrefix(string(answer), string(applied)) || fmt.Sprint(complaintIn(answer, 3)) != "Summary" {
		t.Errorf("the engine got %q", answer)
	}

	later := &recorder{}
	_, err = ask(r, "x", later)
	must(t, err)
	if !strings.HasSuffix(later.seen[1], "v2 true true <nil>") {
		t.Errorf("an observer after one that objected saw %q", later.seen)
	}

	r = &recorder{beforeErr: errors.New("the disk is full")}
	if _, err := ask(r, "x"); !strings.Contains(fmt.Sprint(err), "the disk is full") || slices.Contains(r.seen, applyCall) {
		t.Errorf("a refusal gave %v, after %q", err, r.seen)
	}

	r = &recorder{}
	if answer, err := ask(r, "unwatched"); err != nil || string(answer) != string(applied) || len(r.seen) != 1 {
		t.Errorf("another type gave %q and %v, after %q", answer, err, r.seen)
	}
}
