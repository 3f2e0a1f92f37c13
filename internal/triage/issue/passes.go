package issue

import (
	"regexp"
	"slices"
	"strings"

	"github.com/rbisect/rbisect/internal/compiler"
)

// Each entry of passNames is opt's name for a frequently reported pass, followed by its aliases.
var passNames = []string{
	"aggressive-instcombine", "argpromotion ArgumentPromotion", "bdce", "adce", "attributor", "callsite-splitting",
	"constraint-elimination ConstraintElim", "correlated-propagation CVP CorrelatedValuePropagation LVI",
	"deadargelim DeadArgumentElimination", "dfa-jump-threading", "div-rem-pairs", "dse DeadStoreElimination",
	"early-cse", "float2int", "function-attrs", "globalopt", "gvn", "gvn-hoist", "gvn-sink", "indvars IndVarSimplify",
	"infer-address-spaces", "inline Inliner", "instcombine", "instsimplify", "ipsccp", "irce", "jump-threading", "licm",
	"load-store-vectorizer", "loop-deletion", "loop-distribute", "loop-flatten", "loop-fusion LoopFuse", "loop-idiom",
	"loop-interchange", "loop-reduce LSR LoopStrengthReduce", "loop-rotate", "loop-simplifycfg", "loop-unroll LoopPeel",
	"loop-vectorize LoopVectorizer LV VPlan", "mem2reg", "memcpyopt", "mergefunc MergeFunctions", "mergeicmps", "newgvn",
	"reassociate", "scalarizer", "sccp", "separate-const-offset-from-gep", "simple-loop-unswitch", "simplifycfg",
	"slp-vectorizer SLP SLPVectorize", "sroa", "structurizecfg", "tailcallelim", "vector-combine",
}

// findOptName returns opt's name for the pass name or alias token, or "".
func findOptName(token string) string {
	token, _, _ = strings.Cut(token, "<")
	for _, entry := range passNames {
		names := strings.Fields(entry)
		if slices.ContainsFunc(names,
			func(name string) bool { return compiler.NormalizePassName(name) == compiler.NormalizePassName(token) }) {
			return names[0]
		}
	}
	return ""
}

func isSamePass(a, b string) bool {
	return b != "" &&
		(compiler.NormalizePassName(a) == compiler.NormalizePassName(b) || findOptName(a) != "" &&
			findOptName(a) == findOptName(b))
}

var passToken = regexp.MustCompile(`[A-Za-z][\w-]*`)

// findPasses returns opt's name for each pass that title mentions.
func findPasses(title string) (passes []string) {
	for _, token := range passToken.FindAllString(title, -1) {
		// "inline" usually refers to inline assembly or inline functions.
		if name := findOptName(token); name != "" && !strings.EqualFold(token, "inline") && !slices.Contains(passes, name) {
			passes = append(passes, name)
		}
	}
	return passes
}

var (
	targetToken = regexp.MustCompile(`(?i)\b(amdgpu|aarch64|risc-?v|riscv64|s390x|systemz|powerpc|nvptx|x86)\b`)
	triples     = map[string]string{
		"amdgpu": "amdgcn-amd-amdhsa", "aarch64": "aarch64-linux-gnu", "riscv": "riscv64-linux-gnu",
		"risc-v": "riscv64-linux-gnu", "riscv64": "riscv64-linux-gnu", "s390x": "s390x-linux-gnu",
		"systemz": "s390x-linux-gnu", "powerpc": "powerpc64le-linux-gnu", "nvptx": "nvptx64-nvidia-cuda",
		"x86": "x86_64-linux-gnu",
	}
)

// findTriple returns the triple of the target that title mentions, or "".
func findTriple(title string) string { return triples[strings.ToLower(targetToken.FindString(title))] }
