package llvm

import (
	"strings"
	"testing"

	"github.com/rbisect/rbisect/internal/probe"
	"github.com/rbisect/rbisect/internal/testutil"
)

// buildRunList parses runs such as "SROAPass:f", and round-trips the list through the cache's encoding.
func buildRunList(t *testing.T, runs string) *RunList {
	t.Helper()
	var list RunList
	for run := range strings.FieldsSeq(runs) {
		pass, function, _ := strings.Cut(run, ":")
		list.Add(probe.Passes{Last: probe.PassRun{Name: pass, Unit: "(" + function + ")"}, Function: function})
	}
	data, err := list.EncodeGob()
	testutil.Must(t, err)
	decodedList, err := DecodeRuns(data)
	testutil.Must(t, err)
	return decodedList
}

func TestRunListSummarizesUpToLimit(t *testing.T) {
	list := buildRunList(t, "a:f b:f a:g")
	lastPasses := probe.Passes{Last: probe.PassRun{Index: 3, Name: "a", Unit: "(g)"}, Function: "g"}
	for limit, expected := range map[int]probe.Passes{
		0: {HasSkipped: true},
		2: {Last: probe.PassRun{Index: 2, Name: "b", Unit: "(f)"}, Function: "f", HasSkipped: true},
		3: lastPasses, 9: lastPasses,
	} {
		if actual := list.SummarizeUpTo(limit); actual != expected {
			t.Errorf("limit %d: got %v, expected %v", limit, actual, expected)
		}
	}
}

func TestRunOfSliceIsFoundInFullList(t *testing.T) {
	fullList, sliceList := buildRunList(t, "a:g a:f b:g b:f a:g a:f"), buildRunList(t, "a:f b:f a:f a:f c:f")
	for index, expected := range map[int]int{0: 0, 1: 2, 2: 4, 3: 6, 4: 0, 5: 0, 6: 0} {
		if actual := fullList.FindMatchingRun(sliceList, index); actual != expected {
			t.Errorf("run %d: got %d, expected %d", index, actual, expected)
		}
	}
	if actual := sliceList.FindMatchingRun(fullList.DropFirst(2), 4); actual != 1 {
		t.Errorf("after two runs got %d", actual)
	}
}

func TestCorruptRunListIsRejected(t *testing.T) {
	outOfRange, _ := (&RunList{Texts: []string{"a"}, Runs: []uint32{0, 0, 1}}).EncodeGob()
	for _, data := range [][]byte{outOfRange, []byte("text"), nil} {
		if list, err := DecodeRuns(data); err == nil {
			t.Errorf("%q gave %v", data, list)
		}
	}
}
