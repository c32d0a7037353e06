package axle

import (
	"sync"
	"sync/atomic"

	"github.com/axle/axle/internal/fault"
)

// Scope closes many tensors at once. The result of an op joins the youngest open scope among its
// operands, so tracking a request's inputs tracks all that is computed from them, and nothing else.
// A scope is safe for concurrent use.
type Scope struct {
	id      uint64
	closed  atomic.Bool
	mu      sync.Mutex
	members map[*Tensor]struct{}
}

var scopes atomic.Uint64

// NewScope returns an empty scope.
func NewScope() *Scope { return &Scope{id: scopes.Add(1)} }

// Track makes t, and all that is derived from it from now on, close with the scope. It returns t.
// If the scope is closed already, it leaves t alone and returns a tensor that carries ErrClosed.
func (s *Scope) Track(t *Tensor) *Tensor {
	if t.failure() != nil {
		return t
	}
	if s == nil || s.closed.Load() {
		return &Tensor{device: t.device, err: describe("Track", "", fault.New(ErrClosed, "the scope is closed"))}
	}
	t.moveTo(s)
	return t
}

// Keep takes t back out of the scope and returns it. The caller closes it.
func (s *Scope) Keep(t *Tensor) *Tensor {
	if s != nil && t != nil && t.scope.CompareAndSwap(s, nil) {
		s.forget(t)
	}
	return t
}

// Close closes the scope's tensors. It may be called again, and always returns nil.
func (s *Scope) Close() error {
	if s == nil {
		return nil
	}
	s.mu.Lock()
	members := s.members
	s.members = nil
	s.closed.Store(true)
	s.mu.Unlock()
	for t := range members {
		if t.scope.CompareAndSwap(s, nil) {
			t.device.lazy.Drop(&t.handle)
		}
	}
	return nil
}

func (s *Scope) forget(t *Tensor) {
	s.mu.Lock()
	delete(s.members, t)
	s.mu.Unlock()
}

// moveTo makes t a member of s, or of no scope if s is nil. Losing a race with s's Close closes it.
func (t *Tensor) moveTo(s *Scope) {
	if old := t.scope.Swap(s); old != nil {
		old.forget(t)
	}
	if s == nil {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed.Load() {
		t.device.lazy.Drop(&t.handle)
		return
	}
	if s.members == nil {
		s.members = make(map[*Tensor]struct{})
	}
	s.members[t] = struct{}{}
}

func youngestScope(ts []*Tensor) (youngest *Scope) {
	for _, t := range ts {
		youngest = younger(youngest, t.scope.Load())
	}
	return youngest
}

// younger is the younger of two scopes that are open, or nil if neither is.
func younger(s, other *Scope) *Scope {
	if s != nil && s.closed.Load() {
		s = nil
	}
	if other != nil && !other.closed.Load() && (s == nil || other.id > s.id) {
		return other
	}
	return s
}

func joinScope(results, operands []*Tensor) {
	if s := youngestScope(operands); s != nil {
		for _, t := range results {
			t.moveTo(s)
		}
	}
}
