package metric

import (
	"fmt"
	"strings"
	"testing"

	"github.com/rbisect/rbisect/internal/base/hint"
)

func TestParse(t *testing.T) {
	for text, expected := range map[string]string{
		"spills>0":             "spills > 0",
		" SGPR_Spills >= 2 ":   "sgpr-spills >= 2",
		"occupancy":            "occupancy <",
		"scratch":              "scratch >",
		"lds>32KiB":            "lds > 32768",
		"compile-time>1m30s":   "compile-time > 90",
		"run-time > 300 ms":    "run-time > 0.3",
		"run-time>2":           "run-time > 2",
		"compile-memory>2GB":   "compile-memory > 2e+09",
		"printed<":             "printed <",
		"printed<-1.5":         "printed < -1.5",
		"spils>0":              "did you mean",
		"":                     "vgprs, sgprs, agprs, spills",
		"spills=0":             "is not a comparison",
		"spills>many":          "is not a value of spills",
		"spills>2kB":           "is not a value of spills",
		"spills>nan":           "is not a value of spills",
		"lds>1,5kB":            "is not a value of lds",
		"compile-memory>500":   "512B or 2GB",
		"printed":              "higher or a lower",
		"spills>0,occupancy<4": "is not a value of spills",
	} {
		limit, err := Parse(text)
		actual := limit.Name + " " + limit.Operator()
		if limit.HasThreshold {
			actual += fmt.Sprint(" ", limit.Threshold)
		}
		if err != nil {
			actual = strings.ToLower(err.Error() + " " + hint.ExtractFromError(err))
		}
		if err == nil && actual != expected || err != nil && !strings.Contains(actual, strings.ToLower(expected)) {
			t.Errorf("%q: got %q, expected %q", text, actual, expected)
		}
	}
}

func TestIsBad(t *testing.T) {
	for text, expected := range map[string]string{
		"spills>4": "--+", "spills>=4": "-++", "occupancy<4": "+--", "occupancy<=4": "++-", "spills": "---",
	} {
		limit, _ := Parse(text)
		actual := ""
		for _, value := range []float64{3, 4, 5} {
			actual += map[bool]string{true: "+", false: "-"}[limit.IsBad(value)]
		}
		if actual != expected {
			t.Errorf("%s: got %s for 3, 4 and 5, expected %s", text, actual, expected)
		}
	}
}

func TestFormat(t *testing.T) {
	for _, c := range []struct {
		unit     Unit
		value    float64
		expected string
	}{
		{Seconds, 12.345, "12.3 s"}, {Seconds, 0.00123, "0.00123 s"}, {Bytes, 16384, "16,384 bytes"},
		{Bytes, 1.234e9, "1.23 GB"}, {"", 123456, "123456"}, {"", 1.23456, "1.235"},
	} {
		if actual := c.unit.Format(c.value); actual != c.expected {
			t.Errorf("got %q, expected %q", actual, c.expected)
		}
	}
}
