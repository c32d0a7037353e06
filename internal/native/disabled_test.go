//go:build nonative

package native

import (
	"errors"
	"strings"
	"testing"

	"github.com/axle/axle/internal/fault"
)

func TestNothingLoads(t *testing.T) {
	_, err := Search{What: "C library", Names: []string{"libc.so.6"}}.Load()
	if !errors.Is(err, fault.ErrUnavailable) || !strings.Contains(err.Error(), "nonative") {
		t.Errorf("got %v, want ErrUnavailable that names the build tag", err)
	}
}
