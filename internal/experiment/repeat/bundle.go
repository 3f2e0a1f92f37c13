package repeat

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/rbisect/rbisect/internal/base/secret"
	"github.com/rbisect/rbisect/internal/input/project"
	"github.com/rbisect/rbisect/internal/probe"
	"github.com/rbisect/rbisect/plugins"
)

// MaxBundleBytes limits the uncompressed size of the sources in a bundle.
const MaxBundleBytes = 100_000_000

// A Bundle contains commands of a run, regenerated for another machine, and the files that they read.
//
// A side's script expects these shell variables: t, a directory with a copy of its Tree; bundle, the directory that
// contains Files; stdout, a file for the output of the Run or Script step; and those that the side requires.
type Bundle struct {
	Sides map[ReportedCommand]Side
	Files map[string]project.File
	// Locations describes how to find each toolchain and program.
	Locations []Location
	// HasFullLibrary is true if the trees contain all of the library's tracked files, and not only those that were read.
	HasFullLibrary bool
	Notes          []string
	// Redactor holds the credentials of the search. The other fields are not redacted.
	Redactor *secret.Redactor
}

// ReportedCommand identifies a command in a report by its text and the number of its failure.
type ReportedCommand struct {
	Command string
	Failure int
}

// A Side is one command of a bundle.
type Side struct {
	Script            string
	Tree              map[string]project.File
	RequiredVariables []string
	Symptom           Symptom
	// Verdict is set for a command whose verdict is not in the report.
	Verdict plugins.Verdict
	// Failed is true if a step of the trial failed. At a good point, the cause is a different failure.
	Failed bool
	// MayWriteAnywhere is true if the script runs a build system or a program, and so must be isolated.
	MayWriteAnywhere bool
}

var errTooLarge = fmt.Errorf("the sources are larger than %s", humanize.Bytes(MaxBundleBytes))

// CreateBundle regenerates commands, which the printer returned earlier, for another machine.
func (pr Printer) CreateBundle(commands []ReportedCommand) (*Bundle, error) {
	bundle, err := pr.createBundle(commands, true)
	if errors.Is(err, errTooLarge) {
		if bundle, err = pr.createBundle(commands, false); err == nil {
			bundle.Notes = append(bundle.Notes, "With the whole library, "+errTooLarge.Error()+". The bundle has only the "+
				"files that the builds are known to have read, so a build system may miss others.")
		}
	}
	return bundle, err
}

func (pr Printer) createBundle(commands []ReportedCommand, allowFullLibrary bool) (*Bundle, error) {
	bundle := &Bundle{Sides: map[ReportedCommand]Side{}, Files: map[string]project.File{}}
	if pr.Untrusted {
		bundle.Notes = []string{"The bundle's repeat.sh runs the issue's commands with no sandbox. Read sides/ first."}
	}
	layouts := map[ReportedCommand]*layout{}
	var readPaths, dataFiles []string
	for _, command := range commands {
		switch entry, ok := pr.History.findEntry(command.Command, command.Failure); {
		case !ok: // a plugin supplied the command
		case entry.pipeline != nil:
			side, err := pr.createPipelineSide(bundle, entry)
			bundle.Sides[command] = side
			if err != nil {
				return nil, err
			}
		default:
			l := pr.newLayout(entry.trial, false, bundle)
			layouts[command], readPaths = l, append(readPaths, l.listReads()...)
			dataFiles = slices.Concat(dataFiles, l.Outcome.DataFiles, l.BaselineOutcome.DataFiles)
			bundle.HasFullLibrary = bundle.HasFullLibrary || allowFullLibrary && l.mayReadAnything()
		}
	}
	// A trial that stops early reads fewer files than its command will, so each tree contains the files that any trial
	// read.
	readPaths = slices.Compact(slices.Sorted(slices.Values(readPaths)))
	loader := &fileLoader{filesByID: map[string]project.File{}}
	for _, command := range commands {
		l := layouts[command]
		if _, hasSide := bundle.Sides[command]; l == nil || hasSide {
			continue
		}
		side, err := createTrialSide(&treeCollector{layout: l, loader: loader, readPaths: readPaths, dataFiles: dataFiles})
		if err != nil {
			return nil, err
		}
		bundle.Sides[command] = side
	}
	return bundle, nil
}

func createTrialSide(collector *treeCollector) (Side, error) {
	tree, err := collector.collectFiles()
	if err != nil {
		return Side{}, err
	}
	l := collector.layout
	s := newScript(l.Saved, l.bundle)
	sources := &sourceWriter{layout: l, script: s}
	sources.adaptTree(collector.belongsInBundle)
	steps := newStepWriter(l, s)
	steps.writeSteps()
	hasFailed := l.Outcome != l.BaselineOutcome &&
		slices.ContainsFunc(l.Outcome.Steps, func(step probe.StepResult) bool { return !step.Status.OK() })
	return Side{
		Script: strings.Join(s.commands, " &&\n"), Tree: tree, RequiredVariables: l.locator.requiredVariables,
		Symptom: l.Symptom,
		Verdict: l.Verdict, Failed: hasFailed, MayWriteAnywhere: steps.mayWriteAnywhere,
	}, nil
}

func (pr Printer) createPipelineSide(bundle *Bundle, entry historyEntry) (Side, error) {
	content, err := os.ReadFile(entry.file)
	l := &locator{toolchain: pr.Baseline, bundle: bundle}
	file := bundle.storeFile("ir", filepath.Base(entry.file), content)
	command := entry.pipeline(quoteArg(file), func(text string, isProgram bool) string {
		if isProgram {
			return quoteArg(l.formatProgram(text))
		}
		return quoteArg(l.replaceROCmRoot(pr.ExpandPlaceholders(strings.ReplaceAll(text, probe.ScratchDir, scratchDir))))
	})
	return Side{
		Script: command, RequiredVariables: l.requiredVariables, Symptom: entry.trial.Symptom, Verdict: entry.trial.Verdict,
	}, err
}

// AddFile stores content in the bundle under dir, in a subdirectory named by its hash, and returns its path.
func (k *Bundle) AddFile(dir, name string, content []byte) string {
	name = path.Join(dir, fmt.Sprintf("%.5x", sha256.Sum256(content)), name)
	k.Files[name] = project.File{Data: content}
	return name
}

func (k *Bundle) storeFile(dir, name string, content []byte) string {
	return formatVariable("bundle") + "/" + k.AddFile(dir, name, content)
}
