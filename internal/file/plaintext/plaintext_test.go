package plaintext

import "testing"

func TestEscapes(t *testing.T) {
	for text, want := range map[string][2]string{
		"naïve 重み":            {"naïve 重み", "naïve 重み"},
		"":                    {`""`, ""},
		"a\n\tb":              {`"a\n\tb"`, "a\n\tb"},
		"\x1b[2J\r\x7f":       {`"\x1b[2J\r\x7f"`, `\x1b[2J\r\x7f`},
		"\u202egnp\u009b\x9b": {`"\u202egnp\u009b\x9b"`, `\u202egnp\u009b\x9b`},
	} {
		if got := [2]string{Name(text), Message(text)}; got != want {
			t.Errorf("%q: got %q, want %q", text, got, want)
		}
	}
}
