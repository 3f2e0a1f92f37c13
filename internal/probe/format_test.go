package probe

import (
	"testing"

	"github.com/rbisect/rbisect/internal/testutil"
)

// A probe's JSON is the cache key, and part of replay tokens and cluster messages. An outcome's JSON is the cache
// record.
func TestFormatsAreAsReleased(t *testing.T) {
	t.Run("probe", func(t *testing.T) { testutil.CheckJSONFormat[Probe](t, "testdata/golden/probe.json") })
	t.Run("outcome", func(t *testing.T) { testutil.CheckJSONFormat[Outcome](t, "testdata/golden/outcome.json") })
	t.Run("reads", func(t *testing.T) { testutil.CheckJSONFormat[Reads](t, "testdata/golden/reads.json") })
}
