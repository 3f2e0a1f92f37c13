package llvm

import (
	"regexp"
	"slices"
	"strings"

	"github.com/rbisect/rbisect/internal/compiler"
)

// pipelineNames maps the keys of the passes whose -passes names cannot be derived from their class names.
var pipelineNames = map[string]string{
	"inliner":                       "inline",
	"alwaysinliner":                 "always-inline",
	"indvarsimplify":                "indvars",
	"loopfullunroll":                "loop-unroll-full",
	"promote":                       "mem2reg",
	"correlatedvaluepropagation":    "correlated-propagation",
	"mergedloadstoremotion":         "mldst-motion",
	"loopidiomrecognize":            "loop-idiom",
	"deadargumentelimination":       "deadargelim",
	"postorderfunctionattrs":        "function-attrs",
	"reversepostorderfunctionattrs": "rpo-function-attrs",
	"argumentpromotion":             "argpromotion",
	"constantmerge":                 "constmerge",
	"lowerexpectintrinsic":          "lower-expect",
	"eliminateavailableexternally":  "elim-avail-extern",
	"inferfunctionattrs":            "inferattrs",
	"looploadelimination":           "loop-load-elim",
	"injecttlimappings":             "inject-tli-mappings",
}

var pipelineEntry = regexp.MustCompile(`([\w-]+)(<[^>]*>)?`)

// ListPipelineNames returns the -passes entries for name, a pass from a BISECT line, with the parameters that it has in
// pipeline, the output of -print-pipeline-passes.
func ListPipelineNames(name, pipeline string) []string {
	key := compiler.NormalizePassName(name)
	pipelineName, isIrregular := pipelineNames[key]
	var spellings []string
	for _, entry := range pipelineEntry.FindAllStringSubmatch(pipeline, -1) {
		if (entry[1] == pipelineName || compiler.NormalizePassName(entry[1]) == key) &&
			!slices.Contains(spellings, entry[0]) {
			spellings = append(spellings, entry[0])
		}
	}
	switch {
	case len(spellings) > 0:
		return spellings
	case isIrregular:
		return []string{pipelineName}
	case name == strings.ToLower(name):
		return []string{name}
	}
	return []string{key}
}

// RemovablePasses lists the optimizer passes that have no switch and can be removed from a pipeline.
var RemovablePasses = strings.Fields(`GVNPass LICMPass EarlyCSEPass ReassociatePass JumpThreadingPass LoopRotatePass
	IndVarSimplifyPass SimpleLoopUnswitchPass LoopFullUnrollPass LoopIdiomRecognizePass SpeculativeExecutionPass
	VectorCombinePass MemCpyOptPass MergedLoadStoreMotionPass CorrelatedValuePropagationPass DSEPass
	AggressiveInstCombinePass InstCombinePass SimplifyCFGPass`)

var emptyGroup = regexp.MustCompile(`[\w-]+(<[^>]*>)?\(,*\)`)

// RemovePass removes every run of pass from pipeline, the output of -print-pipeline-passes.
func RemovePass(pipeline, pass string) string {
	spellings := ListPipelineNames(pass, pipeline)
	pipeline = pipelineEntry.ReplaceAllStringFunc(strings.TrimSpace(pipeline), func(entry string) string {
		if slices.Contains(spellings, entry) {
			return ""
		}
		return entry
	})
	for previousPipeline := ""; previousPipeline != pipeline; {
		previousPipeline, pipeline = pipeline, emptyGroup.ReplaceAllString(pipeline, "")
		pipeline = strings.Trim(strings.NewReplacer(",,", ",", "(,", "(", ",)", ")").Replace(pipeline), ",")
	}
	return pipeline
}
