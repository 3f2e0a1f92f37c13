package model

import (
	"encoding/json"
	"testing"

	"github.com/rbisect/rbisect/internal/testutil"
)

func TestPointsRoundTripPreservesOrder(t *testing.T) {
	for encoded, points := range map[string]Points{
		`{}`:                       nil,
		`{"O2":"bad","O0":"good"}`: {{"O2", Bad}, {"O0", Good}},
		`{"\u003ca\"":"other"}`:    {{`<a"`, Other}},
	} {
		actual, err := json.Marshal(points)
		testutil.Must(t, err)
		testutil.CheckEqual(t, string(actual), encoded)
		var decodedPoints Points
		testutil.Must(t, json.Unmarshal(actual, &decodedPoints))
		testutil.CheckEqual(t, decodedPoints, points)
	}
}

func TestPointsDecodeOnlyObjectsAndNull(t *testing.T) {
	for encoded, isValid := range map[string]bool{`null`: true, `[]`: false, `"good"`: false, `{"O0":1}`: false} {
		if err := json.Unmarshal([]byte(encoded), new(Points)); (err == nil) != isValid {
			t.Errorf("decoding %s returned the error %v", encoded, err)
		}
	}
}
