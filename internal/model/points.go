package model

import (
	"bytes"
	"encoding/json"
	"errors"
)

// A Point is a named value of an axis, with its verdict.
type Point struct {
	Name    string  `wire:"name"`
	Verdict Verdict `wire:"verdict"`
}

// Points is encoded as a JSON object that maps names to verdicts and preserves their order.
type Points []Point

// FilterNames returns the names of the points that have verdict.
func (points Points) FilterNames(verdict Verdict) []string {
	var names []string
	for _, point := range points {
		if point.Verdict == verdict {
			names = append(names, point.Name)
		}
	}
	return names
}

// MarshalJSON implements json.Marshaler.
func (points Points) MarshalJSON() ([]byte, error) {
	members := make([][]byte, len(points))
	for i, point := range points {
		object, err := json.Marshal(map[string]Verdict{point.Name: point.Verdict})
		if err != nil {
			return nil, err
		}
		members[i] = object[1 : len(object)-1]
	}
	return append(append([]byte("{"), bytes.Join(members, []byte(","))...), '}'), nil
}

// UnmarshalJSON implements json.Unmarshaler.
func (points *Points) UnmarshalJSON(data []byte) error {
	*points = nil
	decoder := json.NewDecoder(bytes.NewReader(data))
	if firstToken, err := decoder.Token(); err != nil || firstToken == nil {
		return err
	} else if firstToken != json.Delim('{') {
		return errors.New("points must be an object")
	}
	for decoder.More() {
		key, err := decoder.Token()
		if err != nil {
			return err
		}
		point := Point{}
		point.Name, _ = key.(string)
		if err := decoder.Decode(&point.Verdict); err != nil {
			return err
		}
		*points = append(*points, point)
	}
	return nil
}
