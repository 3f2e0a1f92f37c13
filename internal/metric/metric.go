// Package metric defines the metrics that a search can bisect, and parses the value of --metric.
package metric

import (
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/rbisect/rbisect/internal/base/hint"
)

// A Source is the component that a metric measures.
type Source int

// The values of Source. Only Kernel metrics are deterministic.
const (
	Kernel Source = iota
	Compiler
	Program
)

// A Unit is the unit of a metric. It is empty for a count.
type Unit string

// The values of Unit.
const (
	Seconds Unit = "seconds"
	Bytes   Unit = "bytes"
)

// The metric names that other packages refer to.
const (
	Scratch       = "scratch"
	Occupancy     = "occupancy"
	CompileTime   = "compile-time"
	CompileMemory = "compile-memory"
	RunTime       = "run-time"
	Printed       = "printed"
)

// A Metric is a measurable property of a build or run.
type Metric struct {
	Name   string
	Source Source
	Unit   Unit
	// AssemblyKeys are the labels of the value in AMDGPU assembly, in order of precedence.
	AssemblyKeys []string
	// messageFormat is a format string whose arguments are the subject and the formatted value.
	messageFormat string
}

// All lists the metrics.
var All = []Metric{
	{"vgprs", Kernel, "", []string{".vgpr_count"}, "%s uses %s VGPRs"},
	{"sgprs", Kernel, "", []string{".sgpr_count"}, "%s uses %s SGPRs"},
	{"agprs", Kernel, "", []string{".agpr_count", "NumAgprs"}, "%s uses %s AGPRs"},
	{"spills", Kernel, "", []string{".vgpr_spill_count"}, "%s spills %s VGPRs"},
	{"sgpr-spills", Kernel, "", []string{".sgpr_spill_count"}, "%s spills %s SGPRs"},
	{Scratch, Kernel, Bytes, []string{".private_segment_fixed_size"}, "%s uses %s of scratch in each lane"},
	{"lds", Kernel, Bytes, []string{".group_segment_fixed_size"}, "%s uses %s of LDS"},
	{Occupancy, Kernel, "", []string{"Occupancy", "Occupancy [waves/SIMD]"}, "%s has an occupancy of %s waves"},
	{"code-size", Kernel, Bytes, []string{"codeLenInByte"}, "%s has %s of code"},
	{CompileTime, Compiler, Seconds, nil, "compiling %s takes %s"},
	{CompileMemory, Compiler, Bytes, nil, "compiling %s takes %s of memory"},
	{RunTime, Program, Seconds, nil, "%s takes %s"},
	{Printed, Program, "", nil, "%s prints %s"},
}

// ListNames returns the names of the metrics that satisfy predicate.
func ListNames(predicate func(Metric) bool) (names []string) {
	for _, m := range All {
		if predicate(m) {
			names = append(names, m.Name)
		}
	}
	return names
}

// IsNoisy reports whether the value varies between runs.
func (m Metric) IsNoisy() bool { return m.Source != Kernel }

// FormatMeasurement returns a sentence that gives the value measured for subject.
func (m Metric) FormatMeasurement(subject string, value float64) string {
	return fmt.Sprintf(m.messageFormat, subject, m.Unit.Format(value))
}

// Format returns value with its unit.
func (u Unit) Format(value float64) string {
	const maxExactBytes = 1e6
	switch {
	case u == Seconds:
		return FormatRounded(value, 3) + " s"
	case u == Bytes && value < maxExactBytes:
		return humanize.Comma(int64(math.Round(value))) + " bytes"
	case u == Bytes:
		return humanize.BytesN(uint64(value), 3)
	case value == math.Trunc(value):
		return strconv.FormatFloat(value, 'f', -1, 64)
	}
	return FormatRounded(value, 4)
}

// FormatRounded formats value with the given number of significant digits and no exponent.
func FormatRounded(value float64, digitCount int) string {
	roundedValue, _ := strconv.ParseFloat(strconv.FormatFloat(value, 'g', digitCount, 64), 64)
	return strconv.FormatFloat(roundedValue, 'f', -1, 64)
}

// A Limit defines the values of a metric that count as a failure.
type Limit struct {
	Metric
	LowerIsWorse bool
	// HasThreshold is false if the failure is a regression relative to the good endpoint.
	HasThreshold bool
	Threshold    float64
	// Inclusive is true if a value equal to Threshold is bad.
	Inclusive bool
}

// ComputeExcess returns how much worse value is than reference. It is negative if value is better.
func (l Limit) ComputeExcess(value, reference float64) float64 {
	if l.LowerIsWorse {
		return reference - value
	}
	return value - reference
}

// IsBad reports whether value violates the threshold.
func (l Limit) IsBad(value float64) bool {
	excess := l.ComputeExcess(value, l.Threshold)
	return l.HasThreshold && (excess > 0 || excess == 0 && l.Inclusive)
}

// Operator returns the comparison operator that bad values satisfy.
func (l Limit) Operator() string {
	operator := ">"
	if l.LowerIsWorse {
		operator = "<"
	}
	if l.Inclusive {
		operator += "="
	}
	return operator
}

var limitPattern = regexp.MustCompile(`^\s*([\w-]*)\s*(?:([<>])(=?))?\s*(.*?)\s*$`)

// Parse parses NAME, NAME>N or NAME<N, and the forms with >= and <=. N may be omitted to give only the direction.
func Parse(text string) (Limit, error) {
	parts := limitPattern.FindStringSubmatch(strings.ReplaceAll(text, "\n", " "))
	name, direction, thresholdText := strings.ReplaceAll(strings.ToLower(parts[1]), "_", "-"), parts[2], parts[4]
	index := slices.IndexFunc(All, func(m Metric) bool { return m.Name == name })
	if index < 0 {
		names := ListNames(func(Metric) bool { return true })
		return Limit{}, hint.New(fmt.Sprintf("there is no metric %q", parts[1]),
			hint.SuggestCorrection(name, names)+"the metrics are "+strings.Join(names, ", "))
	}
	limit := Limit{Metric: All[index], LowerIsWorse: direction == "<" || direction == "" && name == Occupancy}
	switch {
	case direction == "" && thresholdText != "":
		return limit, hint.New(fmt.Sprintf("%q is not a comparison", text),
			fmt.Sprintf("specify which values are bad, as in '%s>8' or '%[1]s<8'", name))
	case direction == "" && name == Printed:
		return limit, hint.New("rbisect cannot determine whether a higher or a lower printed number is worse",
			"write 'printed>' if higher is worse, or 'printed<'; a threshold may follow")
	case thresholdText == "":
		return limit, nil
	}
	threshold, ok := limit.parseNumber(thresholdText)
	if !ok {
		examples := map[Unit]string{Seconds: "2.5s or 300ms", Bytes: "512B or 2GB", "": "8"}
		return limit, hint.New(fmt.Sprintf("%q is not a value of %s", thresholdText, name),
			"write one such as "+examples[limit.Unit])
	}
	limit.HasThreshold, limit.Threshold, limit.Inclusive = true, threshold, parts[3] != ""
	return limit, nil
}

func (m Metric) parseNumber(text string) (value float64, ok bool) {
	if value, err := strconv.ParseFloat(text, 64); err == nil {
		// A compile-memory threshold needs a unit, since a bare number is unlikely to mean bytes.
		return value, !math.IsNaN(value) && !math.IsInf(value, 0) && (value >= 0 || m.Name == Printed) &&
			m.Name != CompileMemory
	} else if m.Unit == Seconds {
		duration, err := time.ParseDuration(strings.ReplaceAll(text, " ", ""))
		return duration.Seconds(), err == nil && duration >= 0
	}
	size, err := humanize.ParseBytes(text)
	return float64(size), err == nil && m.Unit == Bytes && !strings.Contains(text, ",")
}
