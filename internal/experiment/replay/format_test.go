package replay

import (
	"testing"

	"github.com/rbisect/rbisect/internal/testutil"
)

func TestTokenMatchesGoldenFormat(t *testing.T) {
	testutil.CheckJSONFormat[Token](t, "testdata/golden/token.json")
}
