package llvm

import (
	"slices"
	"strings"

	"github.com/rbisect/rbisect/internal/probe"
)

// assignStages sets the stage of each problem of p. The back end never starts after a front-end error, so all have the
// same stage.
func assignStages(p *probe.Process) {
	if p.GeneratesCode && len(p.Problems) > 0 && linkStageError.MatchString(p.Problems[0].Message) {
		p.Reached = probe.StageLink
	}
	for i := range p.Problems {
		problem := &p.Problems[i]
		switch {
		case problem.Stage == probe.StageSetUp:
		case isParseError(*p, *problem):
			// IR syntax changes with every release, so a parse error is classified as a setup error.
			p.Reached, problem.Stage = probe.StageFrontEnd, probe.StageSetUp
			problem.Message = "this release cannot read the IR: " + problem.Message
		case problem.Message == unverifiedInput || strings.HasSuffix(problem.Message, "input module is broken!"):
			p.Reached = probe.StageFrontEnd // llc or opt rejected its input
		case problem.Stage == probe.StageBackEnd && problem.Signal == "":
			p.Reached = max(p.Reached, probe.StageBackEnd)
			problem.Stage = p.Reached
		default:
			problem.Stage = max(problem.Stage, p.Reached)
		}
		problem.AtInlineAsm = problem.Stage == probe.StageBackEnd && len(problem.Locations) > 0 && problem.Function == "" &&
			inlineAsmError.MatchString(problem.Message+"\n"+problem.Excerpt)
	}
}

// isParseError reports whether problem is a syntax error in the IR input of p.
func isParseError(p probe.Process, problem probe.Problem) bool {
	isInInput := func(location string) bool { return p.IsCompiler() && strings.Contains(location, p.Source+":") }
	command := parseProcessCommand(p)
	stillReadingIR := !command.IsCC1() || command.LastValue("-x") == "ir" && p.Reached == probe.StageFrontEnd
	return stillReadingIR && !problem.Crash && slices.ContainsFunc(problem.Locations, isInInput)
}
