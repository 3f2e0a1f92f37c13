package llvm

import (
	"bytes"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/ianlancetaylor/demangle"

	"github.com/rbisect/rbisect/internal/metric"
	"github.com/rbisect/rbisect/internal/probe"
)

// resourceRemarks makes the back end print each function's occupancy, which older linkers omit from their assembly.
const resourceRemarks = "-pass-remarks-analysis=kernel-resource-usage"

// A kernelReader collects the metrics of AMDGPU kernels from the code object metadata at the end of the assembly, from
// the comments after each function, and from resourceRemarks.
type kernelReader struct {
	// metrics maps each function to its values by key, and kernels lists the functions that appear in the metadata.
	metrics map[string]map[string]int
	kernels []string
	// function is the function that the next comments or remarks describe.
	function string
	// entry is the metadata entry being read. Its name may come after some of its values.
	entry      map[string]int
	inMetadata bool
}

var (
	functionEnd   = regexp.MustCompile(`^\s*\.size\s+"?([^",]+)"?, *\.Lfunc_end|Function Name: (\S+)`)
	commentNumber = regexp.MustCompile(`(?:^; |:\d+: +)(\w[\w /\[\]]*?)(?::| =) (\d+)\s*$`)
	// A kernel's keys are indented by four spaces. The keys of its arguments are indented further.
	metadataField = regexp.MustCompile(`^  ([- ]) (\.\w+): *(.*?)\s*$`)
)

func (r *kernelReader) ensureMetrics(function string) map[string]int {
	if r.metrics == nil {
		r.metrics = map[string]map[string]int{}
	}
	if r.metrics[function] == nil {
		r.metrics[function] = map[string]int{}
	}
	return r.metrics[function]
}

func (r *kernelReader) readLine(line []byte) {
	switch {
	case bytes.HasSuffix(line, []byte("amdgpu_metadata")):
		r.inMetadata = !bytes.Contains(line, []byte(".end_"))
	case r.inMetadata:
		r.readMetadata(metadataField.FindSubmatch(line))
	case bytes.HasPrefix(line, []byte("\t")) && !bytes.HasPrefix(line, []byte("\t.size")): // most lines are instructions
	case functionEnd.Match(line):
		r.function = string(bytes.Join(functionEnd.FindSubmatch(line)[1:], nil))
	default:
		if match := commentNumber.FindSubmatch(line); match != nil {
			r.ensureMetrics(r.function)[string(match[1])], _ = strconv.Atoi(string(match[2]))
		}
	}
}

func (r *kernelReader) readMetadata(field [][]byte) {
	if field == nil {
		return
	} else if string(field[1]) == "-" || r.entry == nil {
		r.entry = map[string]int{}
	}
	key, value := string(field[2]), string(field[3])
	if key == ".name" {
		name := strings.Trim(value, `'"`)
		maps.Copy(r.entry, r.ensureMetrics(name))
		r.metrics[name], r.kernels = r.entry, append(r.kernels, name)
	} else if number, err := strconv.Atoi(value); err == nil {
		r.entry[key] = number
	}
}

// listKernels returns the kernels of process id. A metric that the compiler did not report is absent, not 0.
func (r *kernelReader) listKernels(id probe.ProcessID) (kernels []probe.Kernel) {
	for _, symbol := range slices.Compact(slices.Sorted(slices.Values(r.kernels))) {
		name := demangle.Filter(symbol, demangle.LLVMStyle, demangle.NoParams)
		kernel := probe.Kernel{Symbol: symbol, Name: name, Process: id, Metrics: map[string]int{}}
		for _, m := range metric.All {
			for _, key := range slices.Backward(m.AssemblyKeys) {
				if number, ok := r.metrics[symbol][key]; ok {
					kernel.Metrics[m.Name] = number
				}
			}
		}
		kernels = append(kernels, kernel)
	}
	return kernels
}
