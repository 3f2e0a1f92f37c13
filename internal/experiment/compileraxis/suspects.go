package compileraxis

import (
	"maps"
	"path"
	"slices"
	"time"

	"github.com/rbisect/rbisect/internal/axes"
	"github.com/rbisect/rbisect/internal/axes/compiler"
	"github.com/rbisect/rbisect/internal/probe"
	"github.com/rbisect/rbisect/plugins"
)

// sourcePathspecs selects the files that are searched for the text of a signal.
var sourcePathspecs = []string{"*.c", "*.cc", "*.cpp", "*.h", "*.td", "*.def", ":!*test*/*"}

// rankSuspects ranks the commits of r. It returns the score of every commit, and the highest-ranked suspects.
func (s *axisSearch) rankSuspects(r commitRange) (scores map[string]float64, topSuspects []plugins.Suspect, err error) {
	const maxSuspects = 10
	from, to := r.good.commit, r.bad.commit
	if r.goodIsNewer {
		from, to = to, from
	}
	log, err := s.source.Repo.ListLogEntries(from, to)
	if err != nil {
		return nil, nil, err
	}
	var changes []compiler.Change
	for _, entry := range log {
		changes = append(changes, compiler.Change(entry))
	}
	symptoms := s.collectSymptoms()
	signals, filesByText := s.findSignals(symptoms.ExtractSignals(), r.bad.commit)
	scores = map[string]float64{}
	for i, suspect := range compiler.RankSuspects(changes, symptoms, signals, filesByText) {
		if scores[suspect.Commit] = suspect.Score; i >= maxSuspects {
			continue
		}
		info, err := s.source.Repo.ReadCommit(suspect.Commit)
		if err != nil {
			return nil, nil, err
		}
		topSuspects = append(topSuspects, plugins.Suspect{
			Commit: suspect.Commit, Subject: info.Subject, Date: info.Date.Format(time.DateOnly),
			Reason: suspect.Reason, Fix: r.goodIsNewer,
		})
	}
	return scores, topSuspects, nil
}

func (s *axisSearch) collectSymptoms() compiler.Symptoms {
	var symptoms compiler.Symptoms
	if s.trialCase.Kind == plugins.KindError || s.trialCase.Kind == plugins.KindCrash {
		symptoms.Message = s.trialCase.Problem.Message
	}
	for _, job := range s.trialCase.FindJobs(s.runner.Baseline().Outcome) {
		symptoms.Log += job.Output
	}
	passes := []string{s.trialCase.Problem.Pass}
	if finding := s.dependencies[axes.Pass]; finding.Pass != nil && len(finding.Culprits) == 0 {
		passes = append(passes, finding.Name)
	} else {
		passes = append(passes, finding.Culprits...)
	}
	if evidence := s.dependencies[axes.Pass].Evidence; evidence != nil {
		passes = append(passes, evidence.InvalidAfter)
	}
	symptoms.Passes = slices.DeleteFunc(passes, func(pass string) bool { return pass == "" })
	if s.trialCase.Stage >= probe.StageBackEnd {
		symptoms.Targets = s.listTargets()
	}
	return symptoms
}

// listTargets returns the LLVM target of the failing processes, or else the targets of the jobs of the failure.
func (s *axisSearch) listTargets() []string {
	for _, process := range s.trialCase.Processes {
		if target := compiler.LookupTarget(process.Target); target != "" {
			return []string{target}
		}
	}
	return s.runner.PlanCompilerBuild(s.trialCase.ListJobs()).Needs.Targets
}

// findSignals searches the source at commit for the text of each signal, and resolves matches in clang's diagnostic
// tables. It ignores read errors, as in a partial clone, because suspects affect only the search order.
func (s *axisSearch) findSignals(signals []compiler.Signal, commit string) ([]compiler.Signal, map[string][]string) {
	repo, filesByText := s.source.Repo, map[string][]string{}
	grepSignals := func(signals []compiler.Signal) {
		var texts []string
		for _, signal := range signals {
			if signal.Text != "" {
				texts = append(texts, signal.Text)
			}
		}
		matches, _ := repo.GrepFiles(commit, texts, sourcePathspecs)
		maps.Copy(filesByText, matches)
	}
	grepSignals(signals)
	var resolvedSignals []compiler.Signal
	for _, signal := range signals {
		// Most changes to a table affect other diagnostics, so the code that emits this one replaces the table.
		filesByText[signal.Text] = slices.DeleteFunc(filesByText[signal.Text], func(file string) bool {
			if isTable, _ := path.Match("Diagnostic*.td", path.Base(file)); !isTable {
				return false
			}
			entry, _ := repo.LookupFile(commit, file)
			table, _ := repo.Read(entry.ID)
			resolvedSignal, ok := compiler.ResolveTableGenSignal(signal, string(table))
			if ok {
				resolvedSignals = append(resolvedSignals, resolvedSignal)
			}
			return ok
		})
	}
	grepSignals(resolvedSignals)
	return append(signals, resolvedSignals...), filesByText
}
