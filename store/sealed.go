package store

import (
	"encoding/json"
	"errors"

	"gpuenv/resolver/artifact"
)

// sealed is JSON that carries the sha256 of its content, so that one changed byte is noticed.
type sealed struct {
	Digest  artifact.Digest `json:"sha256"`
	Content json.RawMessage `json:"content"`
}

var errBrokenSeal = errors.New("its content does not match its sha256")

func seal(value any) sealed {
	content, err := json.Marshal(value)
	if err != nil {
		panic(err) // only this package's own plain types come here
	}
	return sealed{artifact.Sum(content), content}
}

func (s sealed) open(value any) error {
	if artifact.Sum(s.Content) != s.Digest {
		return errBrokenSeal
	}
	return json.Unmarshal(s.Content, value)
}

func readSealed(path string, value any) error {
	var s sealed
	if err := readJSON(path, &s); err != nil {
		return err
	}
	return s.open(value)
}
