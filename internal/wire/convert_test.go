package wire_test

import (
	"fmt"
	"testing"

	"google.golang.org/protobuf/proto"

	"github.com/rbisect/rbisect/internal/testutil"
	"github.com/rbisect/rbisect/internal/wire"
	"github.com/rbisect/rbisect/plugins"
)

// The tests of package pluginhost cover values with every field set. These cover values with absent fields.

func checkRoundTrip[M proto.Message, T any](t *testing.T, values ...T) {
	t.Helper()
	for _, value := range values {
		sent := wire.Encode[M](value)
		data, err := proto.Marshal(sent)
		testutil.Must(t, err)
		received := sent.ProtoReflect().New().Interface()
		testutil.Must(t, proto.Unmarshal(data, received))
		testutil.CheckEqual(t, wire.Decode[T](received), value)
	}
}

func TestRoundTripDistinguishesAbsentFromEmpty(t *testing.T) {
	checkRoundTrip[*wire.Finding](t,
		plugins.Finding{},
		plugins.Finding{Culprits: []string{}},
		plugins.Finding{Culprits: []string{""}},
		plugins.Finding{Pass: &plugins.Pass{}, Evidence: &plugins.Evidence{}, Commit: &plugins.Commit{}},
		plugins.Finding{Commit: &plugins.Commit{Candidates: []string{}, Submodule: &plugins.Submodule{}}})
	checkRoundTrip[*wire.Failure](t,
		plugins.Failure{},
		plugins.Failure{Library: &plugins.Library{}, Releases: &plugins.Releases{}, Passes: &plugins.Passes{}},
		plugins.Failure{Releases: &plugins.Releases{Ranges: [][]string{nil, {"a"}}}})
	checkRoundTrip[*wire.Change](t,
		plugins.Change{},
		plugins.Change{Limit: &plugins.PassLimit{}},
		plugins.Change{Limit: &plugins.PassLimit{Runs: plugins.NoLimit}},
		plugins.Change{Hints: plugins.Hints{Next: []plugins.Change{{}}}})
	checkRoundTrip[*wire.Revision](t, plugins.Revision{})
}

func TestFieldsAreMatchedByTag(t *testing.T) {
	type renamedPoint struct {
		Verdict string `wire:"name" json:"unused"`
		Name    string `json:"verdict,omitempty"`
	}
	message := wire.Encode[*wire.Point](renamedPoint{Verdict: "a", Name: "b"})
	testutil.CheckEqual(t, []string{message.GetName(), message.GetVerdict()}, []string{"a", "b"})
}

func TestUntaggedFieldPanics(t *testing.T) {
	defer func() {
		const expected = `message Point in plugin.proto has no field "", which the tag of Name names`
		testutil.CheckEqual(t, fmt.Sprint(recover()), expected)
	}()
	wire.Encode[*wire.Point](struct{ Name string }{})
}
