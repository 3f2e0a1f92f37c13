package llvm

import (
	"bytes"
	"encoding/gob"
	"errors"
	"slices"

	"github.com/rbisect/rbisect/internal/probe"
)

// A RunList is the pass runs of one process, indexed from 1. It interns its strings, since a template kernel has
// hundreds of thousands of runs and names that are kilobytes long. The field names are part of its gob encoding.
type RunList struct {
	Texts []string
	// Runs has three indexes into Texts for each run: its pass, its unit and its function.
	Runs []uint32

	textIndexes map[string]uint32
}

const fieldsPerRun = 3

// Len returns the number of runs.
func (l *RunList) Len() int { return len(l.Runs) / fieldsPerRun }

// Add appends passes.Last.
func (l *RunList) Add(passes probe.Passes) {
	if l.textIndexes == nil {
		l.textIndexes = map[string]uint32{}
	}
	for _, text := range [fieldsPerRun]string{passes.Last.Name, passes.Last.Unit, passes.Function} {
		// Most runs have the same unit as the previous run, and a comparison is faster than a hash.
		if previousOffset := len(l.Runs) - fieldsPerRun; previousOffset >= 0 && l.Texts[l.Runs[previousOffset]] == text {
			l.Runs = append(l.Runs, l.Runs[previousOffset])
			continue
		}
		index, isInterned := l.textIndexes[text]
		if !isInterned {
			index = uint32(len(l.Texts))
			l.Texts, l.textIndexes[text] = append(l.Texts, text), index
		}
		l.Runs = append(l.Runs, index)
	}
}

// SummarizeUpTo returns the summary that the process would print with the pass limit limit. Up to that index, it runs
// the same passes as with no limit.
func (l *RunList) SummarizeUpTo(limit int) probe.Passes {
	passes := probe.Passes{HasSkipped: limit < l.Len()}
	if index := min(limit, l.Len()); index > 0 {
		run := l.Runs[(index-1)*fieldsPerRun:]
		passes.Last = probe.PassRun{Index: index, Name: l.Texts[run[0]], Unit: l.Texts[run[1]]}
		passes.Function = l.Texts[run[2]]
	}
	return passes
}

// DropFirst returns l without its first count runs.
func (l *RunList) DropFirst(count int) *RunList {
	return &RunList{Texts: l.Texts, Runs: l.Runs[min(count, l.Len())*fieldsPerRun:]}
}

// FindMatchingRun returns the index in l of the run at index in other: the nth run of the same pass on the same
// function. It returns 0 if there is none.
func (l *RunList) FindMatchingRun(other *RunList, index int) int {
	if index < 1 || index > other.Len() {
		return 0
	}
	target, occurrence := other.SummarizeUpTo(index), 0
	for i := 1; i <= index; i++ {
		if IsSameRun(other.SummarizeUpTo(i), target) {
			occurrence++
		}
	}
	for i := 1; i <= l.Len(); i++ {
		if IsSameRun(l.SummarizeUpTo(i), target) {
			occurrence--
			if occurrence == 0 {
				return i
			}
		}
	}
	return 0
}

// IsSameRun reports whether the last runs of a and b have the same pass and function.
func IsSameRun(a, b probe.Passes) bool { return a.Last.Name == b.Last.Name && a.Function == b.Function }

// EncodeGob returns the content of probe.RunsFile.
func (l *RunList) EncodeGob() ([]byte, error) {
	var data bytes.Buffer
	err := gob.NewEncoder(&data).Encode(l)
	return data.Bytes(), err
}

// DecodeRuns is the inverse of RunList.Encode.
func DecodeRuns(data []byte) (*RunList, error) {
	var l RunList
	if err := gob.NewDecoder(bytes.NewReader(data)).Decode(&l); err != nil {
		return nil, err
	}
	if len(l.Runs) > 0 && int(slices.Max(l.Runs)) >= len(l.Texts) {
		return nil, errors.New("the list of pass runs is corrupt")
	}
	return &l, nil
}
