package workspace

import (
	"context"
	"fmt"
	"slices"
	"sync"

	"github.com/rbisect/rbisect/internal/compiler/family"
	"github.com/rbisect/rbisect/internal/probe"
	"github.com/rbisect/rbisect/plugins"
)

// A judgeSet applies the plugins' judges to outcomes. It is safe for concurrent use.
type judgeSet struct {
	warn   func(message string)
	mu     sync.Mutex
	judges []*judge
}

type judge struct {
	plugins.Judge
	// hasFoundProblem is set after the judge's first match. Without the judge, later verdicts would not be comparable.
	hasFoundProblem bool
	isDisabled      bool
}

// newJudgeSet returns a set that disables a judge, and calls warn, if the judge fails before its first match.
func newJudgeSet(judges []plugins.Judge, warn func(message string)) *judgeSet {
	s := &judgeSet{warn: warn}
	for _, j := range judges {
		s.judges = append(s.judges, &judge{Judge: j})
	}
	return s
}

// applyTo returns a copy of originalOutcome with the judges' problems. The cache stores originalOutcome, which no
// plugin affects.
func (s *judgeSet) applyTo(ctx context.Context, originalOutcome *probe.Outcome) (*probe.Outcome, error) {
	if len(s.judges) == 0 {
		return originalOutcome, nil
	}
	outcome := *originalOutcome
	outcome.Jobs = slices.Clone(outcome.Jobs)
	for i := range outcome.Jobs {
		if err := s.applyToJob(ctx, &outcome, &outcome.Jobs[i]); err != nil {
			return nil, err
		}
	}
	for _, step := range outcome.Steps {
		if step.Role == probe.Run || step.Role == probe.Script || step.Role == probe.Build && len(outcome.Jobs) == 0 {
			problems, err := s.findProblems(ctx,
				plugins.Result{Exit: step.Status.Exit, Signal: step.Status.Signal, Output: step.Output})
			if err != nil {
				return nil, err
			}
			outcome.JudgeProblems = append(outcome.JudgeProblems, problems...)
		}
	}
	if i := slices.IndexFunc(outcome.JudgeProblems, probe.Problem.IsSetUp); i >= 0 {
		outcome.Untestable, outcome.JudgeProblems = outcome.JudgeProblems[i].Message, nil
	}
	return &outcome, nil
}

// applyToJob replaces the parsed problems of a failed job with those that the judges find, if they find any.
func (s *judgeSet) applyToJob(ctx context.Context, outcome *probe.Outcome, job *probe.Job) error {
	if job.Unfinished || len(job.Processes) == 0 || job.Role != probe.Build {
		return nil
	}
	tool, _ := family.ParseJobCommand(*job).CommandLine()
	problems, err := s.findProblems(ctx, plugins.Result{
		Tool: tool, Args: job.Args, Exit: job.Status.Exit, Signal: job.Status.Signal, Output: job.Output,
	})
	if len(problems) == 0 || !job.HasFailed() {
		outcome.JudgeProblems = append(outcome.JudgeProblems, problems...)
		return err
	}
	job.Driver, job.Processes = nil, slices.Clone(job.Processes)
	lastProcess := job.CurrentProcess()
	for i := range problems {
		if !problems[i].IsSetUp() {
			problems[i].Stage = lastProcess.Reached
		}
	}
	lastProcess.Problems = problems
	return nil
}

// findProblems returns the problems of the first judge that finds any.
func (s *judgeSet) findProblems(ctx context.Context, result plugins.Result) ([]probe.Problem, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, j := range s.judges {
		if j.isDisabled {
			continue
		}
		found, err := j.Judge.Judge(ctx, result)
		if err != nil && (j.hasFoundProblem || ctx.Err() != nil) {
			return nil, err
		} else if err != nil {
			j.isDisabled = true
			s.warn(fmt.Sprintf("a plugin's judge of failures is left out: %v", err))
		} else if problems := convertProblems(found); len(problems) > 0 {
			j.hasFoundProblem = true
			return problems, nil
		}
	}
	return nil, nil
}

func convertProblems(found []plugins.Problem) []probe.Problem {
	var problems []probe.Problem
	for _, p := range found {
		problem := probe.Problem{
			Message: p.Message, Excerpt: p.Excerpt, Locations: p.Locations, Crash: p.Crash, Fatal: true,
			Stage: probe.StageBackEnd,
		}
		if p.IsSetupError {
			problem.Stage = probe.StageSetUp
		}
		if p.Message != "" {
			problems = append(problems, problem)
		}
	}
	return problems
}
