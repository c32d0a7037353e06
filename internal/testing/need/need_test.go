package need

import "testing"

func TestRequired(t *testing.T) {
	for list, want := range map[string]bool{
		"": false, "tvm": true, "all": true, "xla, tvm": true, "tvm-classic": false, "xla,qnn": false,
	} {
		t.Setenv("AXLE_REQUIRE", list)
		if got := required("tvm"); got != want {
			t.Errorf("AXLE_REQUIRE=%q: tvm required is %v, want %v", list, got, want)
		}
	}
}

func TestPythonNamesAbsentModules(t *testing.T) {
	python := Python(t, "json")
	got := pythonProblem(t, python, []string{"json", "axle_absent"})
	if want := python + " lacks axle_absent"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}
