package bench

import (
	"strings"
	"testing"

	"github.com/axle/axle/internal/need"
)

func agree(t *testing.T, peer Peer, leastRows int) {
	var table strings.Builder
	if err := Compare(t.Context(), &table, open(t, "cpu"), []Peer{peer}, CPUSuite(32), Method{Rounds: 1}); err != nil {
		t.Error(err)
	}
	if rows := strings.Count(table.String(), peer.Name()); rows < leastRows {
		t.Errorf("%s ran %d workloads:\n%s", peer.Name(), rows, &table)
	}
}

func TestGoPeersAgree(t *testing.T) {
	agree(t, GoPeer("gonum", open(t, "cpu")), 12)
	agree(t, GoPeer("gomlx", open(t, "cpu")), len(CPUSuite(1)))
}

func TestNumPyAgrees(t *testing.T) {
	peer, err := StartPython(t.Context(), need.Python(t, "numpy", "threadpoolctl"), "numpy", false)
	if err != nil {
		t.Fatal(err)
	}
	agree(t, peer, len(CPUSuite(1)))
	if err := peer.Close(); err != nil {
		t.Error(err)
	}
}

func TestLatencies(t *testing.T) {
	var table strings.Builder
	if err := Latencies(t.Context(), &table, open(t, "cpu"), Method{Rounds: 1}); err != nil || strings.Count(table.String(), "%") != 2 {
		t.Errorf("error %v, table\n%s", err, &table)
	}
}
