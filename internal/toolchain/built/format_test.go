package built

import (
	"testing"

	"github.com/rbisect/rbisect/internal/testutil"
)

func TestRecordFormatIsUnchanged(t *testing.T) {
	testutil.CheckJSONFormat[Record](t, "testdata/golden/record.json")
}
