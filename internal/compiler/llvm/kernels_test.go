package llvm

import (
	"fmt"
	"strings"
	"testing"

	"github.com/rbisect/rbisect/internal/probe"
)

func TestKernelMetrics(t *testing.T) {
	const metadata = "\t.amdgpu_metadata\n---\namdhsa.kernels:\n" +
		"  - .agpr_count:     2\n    .args:\n      - .name:           data\n        .size:           8\n" +
		"    .name:           _Z1kILi4EEvPf\n    .vgpr_count:     64\n    .vgpr_spill_count: 6\n" +
		"  - .args: []\n    .name:           'n'\n    .vgpr_count:     3\n...\n\t.end_amdgpu_metadata\n"
	for before, expected := range map[string]string{
		"": "k<4> map[agprs:2 spills:6 vgprs:64];n map[vgprs:3];",
		"\t.size\t_Z1kILi4EEvPf, .Lfunc_end0-_Z1kILi4EEvPf\n; codeLenInByte = 120\n; NumAgprs: 9\n; Occupancy: 8\n" +
			"\t.size\thelper, .Lfunc_end1-helper\n; codeLenInByte = 7\n": "" +
			"k<4> map[agprs:2 code-size:120 occupancy:8 spills:6 vgprs:64];" +
			"n map[vgprs:3];",
		"<unknown>:0:0: Function Name: n\n<unknown>:0:0:     Occupancy [waves/SIMD]: 5\n": "" +
			"k<4> map[agprs:2 spills:6 vgprs:64];" +
			"n map[occupancy:5 vgprs:3];",
		"\t.size\tn, .Lfunc_end0-n\n; Occupancy: occupancy(8, 4)\n": "k<4> map[agprs:2 spills:6 vgprs:64];n map[vgprs:3];",
	} {
		var reader kernelReader
		for line := range strings.SplitSeq(before+metadata, "\n") {
			reader.readLine([]byte(line))
		}
		actual := ""
		for _, kernel := range reader.listKernels(probe.ProcessID{}) {
			actual += fmt.Sprint(kernel.Name, " ", kernel.Metrics, ";")
		}
		if actual != expected {
			t.Errorf("after %q: got %s, expected %s", before, actual, expected)
		}
	}
}

func TestRemovePass(t *testing.T) {
	const pipeline = "function<eager-inv>(gvn<>,loop-mssa(licm<allowspeculation>),loop(licm<no>,indvars)),globaldce\n"
	for pass, expected := range map[string]string{
		"GVNPass":  "function<eager-inv>(loop-mssa(licm<allowspeculation>),loop(licm<no>,indvars)),globaldce",
		"LICMPass": "function<eager-inv>(gvn<>,loop(indvars)),globaldce",
		"no pass":  strings.TrimSpace(pipeline),
	} {
		if actual := RemovePass(pipeline, pass); actual != expected {
			t.Errorf("%s: got %s", pass, actual)
		}
	}
}

func TestParsePassTimes(t *testing.T) {
	const report = `                          Pass execution timing report
   ---User Time---   --User+System--   ---Wall Time---  --- Name ---
   2.0000 ( 52.2%)   2.0000 ( 48.1%)   2.5000 ( 48.0%)  SLPVectorizerPass
   1.0000 ( 16.1%)   1.0000 ( 14.8%)   1.0000 ( 14.8%)  ModuleInlinerWrapperPass
   0.2500 (  6.3%)   0.2500 (  7.3%)   0.2500 (  7.3%)  123456  Machine code sinking #2
   0.2500 (  6.3%)   0.2500 (  7.3%)   0.2500 (  7.3%)  Machine code sinking
   3.5000 (100.0%)   3.5000 (100.0%)   4.0000 (100.0%)  Total
                               Clang time report
   3.0000 ( 62.4%)   3.0000 ( 59.8%)   3.0000 ( 60.1%)  Optimizer
`
	actual := fmt.Sprint(Command{}.ParsePassTimes(report))
	if actual != "map[Machine code sinking:0.5 SLPVectorizerPass:2.5]" {
		t.Errorf("got %s", actual)
	}
}
