package axle_test

import (
	"encoding/json"
	"errors"
	"slices"
	"testing"

	"github.com/axle/axle"
)

func TestDTypesAreNamesInJSON(t *testing.T) {
	dtypes := []axle.DType{axle.Bool, axle.Uint4, axle.BFloat16, 0}
	text, err := json.Marshal(dtypes)
	if string(text) != `["bool","uint4","bfloat16",""]` {
		t.Fatalf("got %s, %v", text, err)
	}
	var back []axle.DType
	if err := json.Unmarshal(text, &back); err != nil || !slices.Equal(back, dtypes) {
		t.Errorf("got %v, %v", back, err)
	}
	if err := json.Unmarshal([]byte(`["complex64"]`), &back); !errors.Is(err, axle.ErrDType) {
		t.Errorf("an unknown name gave %v", err)
	}
	if _, err := json.Marshal(axle.DType(200)); !errors.Is(err, axle.ErrDType) {
		t.Errorf("an unknown dtype gave %v", err)
	}
}
