package gcc

import (
	"fmt"
	"testing"
)

func TestParsePassTimes(t *testing.T) {
	const report = ` phase opt and generate             :   3.00 ( 99%)   0.01 (100%)   3.02 ( 97%)    75k (  5%)
 |name lookup                       :   0.10 (  0%)   0.01 (100%)   0.12 (  4%)    60k (  4%)
 tree PRE                           :   2.40 ( 80%)   0.00 (  0%)   2.50 ( 83%)    24k (  2%)
 integrated RA                      :   0.25 (  8%)    24k (  2%)
 TOTAL                              :   3.00          0.01          3.03         1544k
`
	if actual := fmt.Sprint(Command{}.ParsePassTimes(report)); actual != "map[integrated RA:0.25 tree PRE:2.5]" {
		t.Errorf("got %s", actual)
	}
}
