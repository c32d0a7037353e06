package tensorfile

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"path"
	"slices"

	"github.com/axle/axle/internal/file/plaintext"
)

// A checkpoint that is too large for one file is saved as several safetensors files, its shards, and an index:
//
//	{"metadata": {"total_size": 24}, "weight_map": {"w": "model-00001-of-00002.safetensors", ...}}

// ShardOpener opens a file that an index names. The file must stay open while its entries are read.
type ShardOpener func(name string) (r io.ReaderAt, size int64, err error)

const weightMapKey = `"weight_map"`

// byteOrderMark is what some editors on Windows put before UTF-8 text.
var byteOrderMark = []byte("\uFEFF")

// index gives the names of the tensors in each shard.
type index struct {
	shards   map[string]map[string]bool
	metadata map[string]string
}

func scanIndex(r io.ReaderAt, size int64, open ShardOpener) (Contents, error) {
	text := make([]byte, min(size, maxJSONHeader))
	if err := readFull(io.NewSectionReader(r, 0, size), text); err != nil {
		return Contents{}, err
	}
	text = bytes.TrimPrefix(text, byteOrderMark)
	switch listsShards := bytes.Contains(text, []byte(weightMapKey)); {
	case !listsShards && size <= maxJSONHeader && endsEarly(text):
		return Contents{}, fmt.Errorf("it is JSON that is truncated, perhaps an index cut short before its %s", weightMapKey)
	case !listsShards:
		return Contents{}, fmt.Errorf("%w: it is JSON, but has no %s to list shards", ErrFormat, weightMapKey)
	case size > maxJSONHeader:
		return Contents{}, fmt.Errorf("an index of %d bytes is over the limit of %d", size, maxJSONHeader)
	}
	listed, err := parseIndex(text)
	if err != nil {
		return Contents{}, err
	}
	if open == nil {
		return Contents{}, errors.New("it is the index of a sharded checkpoint, whose shards are other files; load it by its path")
	}
	c := Contents{Format: "safetensors", Metadata: listed.metadata}
	for _, name := range slices.Sorted(maps.Keys(listed.shards)) {
		entries, err := scanShard(open, name, listed.shards[name])
		if err != nil {
			return Contents{}, fmt.Errorf("shard %.200q: %w", name, err)
		}
		c.Entries = append(c.Entries, entries...)
	}
	return c, nil
}

// endsEarly reports whether text is valid JSON up to its end, where more should follow.
func endsEarly(text []byte) bool {
	var syntax *json.SyntaxError
	return errors.As(json.Unmarshal(text, new(struct{})), &syntax) && syntax.Offset >= int64(len(text))
}

func parseIndex(text []byte) (index, error) {
	var parts struct {
		Metadata  json.RawMessage `json:"metadata"`
		WeightMap json.RawMessage `json:"weight_map"`
	}
	if err := json.Unmarshal(text, &parts); err != nil {
		return index{}, fmt.Errorf("the index is truncated or malformed: %.200s", plaintext.Error(err))
	}
	if !bytes.HasPrefix(parts.WeightMap, []byte("{")) {
		return index{}, fmt.Errorf("the index is malformed: its %s is not an object", weightMapKey)
	}
	listed, seen := index{shards: map[string]map[string]bool{}}, map[string]bool{}
	err := eachMember(parts.WeightMap, func(name string, value json.RawMessage) error {
		var shard string
		switch {
		case len(seen) == maxTensors:
			return errTooMany
		case seen[name]:
			return errors.New("the index lists it twice")
		case decodeBounded(value, maxJSONEntry, &shard) != nil || shard == "":
			return fmt.Errorf("the index is malformed: %.40q is not the name of a shard", value)
		}
		shard = path.Clean(shard)
		if listed.shards[shard] == nil {
			listed.shards[shard] = map[string]bool{}
		}
		seen[name], listed.shards[shard][name] = true, true
		return nil
	})
	if err == nil && len(seen) == 0 {
		err = fmt.Errorf("the index lists no tensors: its %s is empty", weightMapKey)
	}
	if err == nil && parts.Metadata != nil {
		listed.metadata, err = parseIndexMetadata(parts.Metadata)
	}
	return listed, err
}

// parseIndexMetadata leaves a value that is not a string as JSON. Writers disagree on what total_size counts, so it is not checked.
func parseIndexMetadata(text json.RawMessage) (map[string]string, error) {
	var values map[string]json.RawMessage
	if err := decodeBounded(text, maxMetadata, &values); err != nil {
		return nil, err
	}
	metadata := make(map[string]string, len(values))
	for key, value := range values {
		var plain string
		if json.Unmarshal(value, &plain) != nil {
			plain = string(value)
		}
		metadata[key] = plain
	}
	return metadata, nil
}

// scanShard reads a shard's header, which must have the wanted tensors and no others. It empties wanted.
func scanShard(open ShardOpener, name string, wanted map[string]bool) ([]Entry, error) {
	r, size, err := open(name)
	if err != nil {
		return nil, err
	}
	c, err := Scan(r, size, nil)
	switch {
	case errors.Is(err, ErrFormat):
		return nil, errors.New(err.Error()) // the index itself is of a known format
	case err != nil:
		return nil, err
	case c.Format != "safetensors":
		return nil, fmt.Errorf("it is a .%s file, and shards must be safetensors", c.Format)
	}
	for _, e := range c.Entries {
		if !wanted[e.Name] {
			return nil, fmt.Errorf("it holds tensor %.200q, which the index does not put there", e.Name)
		}
		delete(wanted, e.Name)
	}
	if len(wanted) > 0 {
		return nil, fmt.Errorf("it lacks tensor %.200q, which the index puts there", slices.Min(slices.Collect(maps.Keys(wanted))))
	}
	return c.Entries, nil
}
