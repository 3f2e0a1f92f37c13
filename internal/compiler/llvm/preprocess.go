package llvm

import (
	"regexp"

	"github.com/rbisect/rbisect/internal/probe"
)

// configurationDependent matches the errors that the preprocessed source does not determine. Some depend on GPU
// features. A warning or remark that was promoted to an error may come from the optimizer, which is part of the
// front-end stage.
var configurationDependent = regexp.MustCompile(
	`(?i)target|feature|support|gfx|amdg|wave|builtin|asm\b|assembly|constraint '|register|\[-[WR]`)

// BuildPreprocessFlags implements compiler.Preprocessor.
func (c Command) BuildPreprocessFlags(problem probe.Problem, output, privateDir string) []string {
	isDiagnostic := len(problem.Locations) > 0 && !problem.Crash
	dependsOnlyOnSource := isDiagnostic && !configurationDependent.MatchString(problem.Message+"\n"+problem.SourceLine)
	if !c.IsDriver() || len(c.Sources()) != 1 || !dependsOnlyOnSource {
		return nil
	}
	return []string{"-E", "-P", "-w", "-fmacro-prefix-map=" + privateDir + "=", "-o", output}
}
