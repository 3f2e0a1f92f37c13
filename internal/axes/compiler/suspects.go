package compiler

import (
	"cmp"
	"math"
	"path"
	"regexp"
	"slices"
	"strings"
)

// A Change is a commit, with its subject and the files that it changes.
type Change struct {
	Commit, Subject string
	Files           []string
}

// A Suspect is a commit that matches at least one signal.
type Suspect struct {
	Commit string
	Score  float64
	// Reason describes the signal that contributes most to Score.
	Reason string

	maxContribution float64
}

var (
	notCompiled = regexp.MustCompile(`(^|/)(test|tests|tests2|testsuite|unittests|docs|examples)/|\.(md|rst|txt)$`)
	targetDir   = regexp.MustCompile(`(?:^|/)lib/Target/([^/]+)/`)
	// noFunctionalChange matches LLVM's NFC tag in a commit subject.
	noFunctionalChange = regexp.MustCompile(`\bNFCI?\b`)
)

// RankSuspects returns the suspects among changes, most likely first. filesByText maps each signal's Text to the files
// that contain it.
//
// Each signal's weight is divided among the commits that match it, so a signal that matches fewer commits adds more to
// each score.
func RankSuspects(changes []Change, symptoms Symptoms, signals []Signal, filesByText map[string][]string) []Suspect {
	r := ranking{suspects: make([]Suspect, len(changes))}
	for _, change := range changes {
		change.Files = slices.DeleteFunc(slices.Clone(change.Files), func(file string) bool {
			target := targetDir.FindStringSubmatch(file)
			isOtherTarget := target != nil && len(symptoms.Targets) > 0 &&
				!slices.Contains(symptoms.Targets, target[1])
			return isOtherTarget || notCompiled.MatchString(file)
		})
		r.changes = append(r.changes, change)
	}
	for _, signal := range signals {
		name := strings.ToLower(signal.Name)
		r.distributeWeight(signal.Weight, func(change Change) string {
			for _, file := range change.Files {
				isNamed := name != "" && strings.HasPrefix(strings.ToLower(path.Base(file)), name)
				if isNamed || slices.Contains(filesByText[signal.Text], file) {
					return "changes " + path.Base(file) + ", which has " + signal.Description
				}
			}
			if len(name) > 2 && strings.Contains(strings.ToLower(change.Subject), name) {
				return "its subject names " + signal.Name
			}
			return ""
		})
	}
	for _, target := range symptoms.Targets {
		r.distributeWeight(2/float64(len(symptoms.Targets)), func(change Change) string {
			isTargetFile := func(file string) bool { return strings.Contains(file, "lib/Target/"+target+"/") }
			if slices.ContainsFunc(change.Files, isTargetFile) {
				return "changes the " + target + " target"
			}
			return ""
		})
	}
	suspects := slices.DeleteFunc(r.suspects, func(s Suspect) bool { return s.Score == 0 })
	slices.SortStableFunc(suspects, func(a, b Suspect) int { return cmp.Compare(b.Score, a.Score) })
	return suspects
}

// A ranking accumulates the score of changes[i] in suspects[i].
type ranking struct {
	changes  []Change
	suspects []Suspect
}

// distributeWeight divides weight among the changes for which findReason returns a reason. Large commits and NFC
// commits get a smaller share.
func (r ranking) distributeWeight(weight float64, findReason func(Change) string) {
	reasons, shares, sum := map[int]string{}, map[int]float64{}, 0.0
	for i, change := range r.changes {
		if len(change.Files) == 0 {
			continue
		}
		reasons[i] = findReason(change)
		if reasons[i] == "" {
			continue
		}
		const largeCommitFileCount = 10
		shares[i] = 1 / math.Sqrt(max(1, float64(len(change.Files))/largeCommitFileCount))
		if noFunctionalChange.MatchString(change.Subject) {
			shares[i] /= 4
		}
		sum += shares[i]
	}
	for i, share := range shares {
		s, contribution := &r.suspects[i], weight*share/max(1, sum)
		s.Commit, s.Score = r.changes[i].Commit, s.Score+contribution
		if contribution > s.maxContribution {
			s.Reason, s.maxContribution = reasons[i], contribution
		}
	}
}
