package relay

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"sync"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/sluice/sluice/executor/internal/disk"
)

const (
	identitiesCall = "GetResourceIdentitySchemas"
	traitsFile     = "traits.json"
)

func schemaCall(protocol int) string {
	if protocol == 5 {
		return "GetSchema"
	}
	return "GetProviderSchema"
}

// Types is a set of names of resource types, data sources and their kin.
type Types map[string]bool

type traits struct {
	Protocol int `json:"protocol"`
	// Optional is the capability get_provider_schema_optional.
	Optional bool `json:"optional"`
}

// FetchSchemas asks the provider at binary for its schemas, and writes them to dir.
func (r *Relay) FetchSchemas(ctx context.Context, address, binary, dir string) error {
	// Building every schema on a lazy collector takes half as much memory again.
	p := r.start(address, binary, false, "GOGC=100")
	defer p.end()
	if err := p.awaitReady(ctx); err != nil {
		return err
	}
	found := traits{Protocol: p.protocol}
	for _, name := range []string{schemaCall(p.protocol), identitiesCall} {
		reply, err := p.call(ctx, name)
		if name == identitiesCall && status.Code(err) == codes.Unimplemented {
			continue
		}
		if err == nil {
			err = layoutOf(name).check(reply)
		}
		if err == nil {
			err = os.WriteFile(filepath.Join(dir, name), reply, 0o400)
		}
		if err != nil {
			return fmt.Errorf("%s of %s: %w", name, address, p.explain(err))
		}
		found.Optional = found.Optional || name != identitiesCall && schemaIsOptional(reply)
	}
	return disk.WriteJSON(filepath.Join(dir, traitsFile), found)
}

// schemas answers one provider's schema calls.
type schemas struct {
	traits
	dir string
	// types maps names to their resourceType.
	types sync.Map

	mu      sync.Mutex
	offered Types
	// replies holds the trimmed reply to each call, and left the types that it lacks.
	replies map[string]frame
	left    Types
}

func loadSchemas(dir string) (*schemas, error) {
	found, err := disk.ReadJSON[traits](filepath.Join(dir, traitsFile))
	s := &schemas{traits: found, dir: dir}
	s.offer(nil)
	return s, err
}

func (s *schemas) offer(types Types) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.offered, s.replies, s.left = types, map[string]frame{}, Types{}
}

func (s *schemas) withheld(name string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.left[name]
}

func (s *schemas) reply(call string) (frame, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if reply, known := s.replies[call]; known {
		return reply, nil
	}
	whole, err := os.ReadFile(filepath.Join(s.dir, call))
	if call == identitiesCall && errors.Is(err, fs.ErrNotExist) {
		return nil, status.Error(codes.Unimplemented, "unknown method "+call)
	}
	if err == nil && s.offered != nil {
		whole, err = layoutOf(call).trim(whole, func(name string) bool {
			s.left[name] = !s.offered[name]
			return s.offered[name]
		})
	}
	if err != nil {
		return nil, status.Errorf(codes.Internal, "reading the cached schema: %v", err)
	}
	s.replies[call] = whole
	return whole, nil
}
