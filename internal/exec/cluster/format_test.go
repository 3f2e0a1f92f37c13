package cluster

import (
	"testing"

	"github.com/rbisect/rbisect/internal/input/project"
	"github.com/rbisect/rbisect/internal/testutil"
)

// Runs, servers and workers of different releases share a cluster, so the message formats must not change.
func TestMessageFormatsMatchGolden(t *testing.T) {
	for name, check := range map[string]func(*testing.T, string){
		"announcement": testutil.CheckJSONFormat[announcement],
		"status":       testutil.CheckJSONFormat[Status],
		"records":      testutil.CheckJSONFormat[recordsRequest],
		"report":       testutil.CheckJSONFormat[report],
		"answer":       testutil.CheckJSONFormat[reportReply],
		"project":      testutil.CheckJSONFormat[project.Snapshot],
		"files":        testutil.CheckJSONFormat[[]project.File],
	} {
		t.Run(name, func(t *testing.T) { check(t, "testdata/golden/"+name+".json") })
	}
}
