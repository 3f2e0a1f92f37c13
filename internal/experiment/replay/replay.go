// Package replay rebuilds a trial from the token that a report stores for it.
package replay

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"context"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/rbisect/rbisect/internal/base/hint"
	"github.com/rbisect/rbisect/internal/base/secret"
	"github.com/rbisect/rbisect/internal/experiment/trial"
	"github.com/rbisect/rbisect/internal/input/git"
	"github.com/rbisect/rbisect/internal/probe"
	"github.com/rbisect/rbisect/internal/toolchain"
	"github.com/rbisect/rbisect/internal/verdict/signature"
	"github.com/rbisect/rbisect/repro"
)

const tokenFormat = 1

// A Token holds the inputs needed to rebuild a trial. Reports store it as gzipped JSON in base64, so any change to it
// or to probe.Probe must keep existing tokens decodable.
type Token struct {
	Format int `json:"Format"`
	// Path is the repro's path, and Digest is the hash of its files before Patch is applied.
	Path          string `json:"Path"`
	Digest        string `json:"Digest"`
	Library       string `json:"Library,omitempty"`
	Patch         string `json:"Patch,omitempty"`
	Build         string `json:"Build,omitempty"`
	Run           string `json:"Run,omitempty"`
	Script        string `json:"Script,omitempty"`
	ToolchainRoot string `json:"ToolchainRoot"`
	// SourceBuildDir and Release are the directory and base release of a toolchain that was built from source.
	SourceBuildDir string `json:"Built,omitempty"`
	Release        string `json:"Release,omitempty"`
	// Untrusted is true if the repro came from an issue. Path is then empty unless the repro was saved.
	Untrusted bool        `json:"Untrusted,omitempty"`
	Probe     probe.Probe `json:"Probe"`
	// ChangesHash identifies the blob from which a revision that rbisect created is restored.
	ChangesHash string `json:"Changes,omitempty"`
	// OutcomeHash is the result of hashOutcome for the original trial.
	OutcomeHash string `json:"Ending"`
}

// Settings returns the settings with which to open a workspace for t.
func (t Token) Settings() repro.Settings {
	return repro.Settings{
		Library: t.Library, Build: t.Build, Run: t.Run, Script: t.Script, Prepare: t.Probe.Prepare, Jobs: 1,
	}
}

// NewToken returns the token of the trial that ran p.
func NewToken(runner *trial.Runner, p probe.Probe, outcome *probe.Outcome) Token {
	settings := runner.Workspace().Settings
	t := Token{
		Format: tokenFormat, Digest: runner.Workspace().Project.Digest,
		Build: settings.Build, Run: settings.Run, Script: settings.Script,
		Probe: p, OutcomeHash: hashOutcome(outcome),
	}
	t.Untrusted = runner.Workspace().Untrusted
	if !t.Untrusted {
		t.Path, _ = filepath.Abs(runner.Workspace().Path)
	}
	selectedToolchain, _ := runner.Workspace().Releases.Toolchains.Get(t.Probe.Toolchain)
	t.SourceBuildDir, t.Release = selectedToolchain.Built, selectedToolchain.Release
	if t.SourceBuildDir == "" {
		t.ToolchainRoot = selectedToolchain.Root
	}
	if settings.Patch != "" {
		t.Patch, _ = filepath.Abs(settings.Patch)
	}
	t.Library = secret.StripUserInfo(settings.Library)
	if settings.Library != "" && !git.IsURL(settings.Library) {
		t.Library = runner.Workspace().Project.Library.Dir
	}
	if library := runner.Workspace().Project.Library; library != nil && library.FindEditParent(t.Probe.Revision) != "" {
		if changes, err := library.ExportCommit(t.Probe.Revision); err == nil {
			blob, _ := runner.Workspace().Executor.PutArtifact("", changes)
			t.ChangesHash = blob.Hash
		}
	}
	return t
}

// Encode returns the token as a report stores it, with references in place of the credentials that redactor finds.
func (t Token) Encode(redactor *secret.Redactor) string {
	t = secret.MapStrings(t, redactor.InsertReferences)
	var compressed bytes.Buffer
	writer, _ := gzip.NewWriterLevel(&compressed, gzip.BestSpeed)
	_ = errors.Join(json.NewEncoder(writer).Encode(t), writer.Close())
	return base64.StdEncoding.EncodeToString(compressed.Bytes())
}

// ResolveCredentials returns a copy of t with each reference replaced by the credential that lookUp returns.
func (t Token) ResolveCredentials(lookUp func(variable string) (value string, found bool)) Token {
	return secret.MapStrings(t, func(text string) string { return secret.ResolveReferences(text, lookUp) })
}

// DecodeToken decodes the result of Token.Encode.
func DecodeToken(text string) (t Token, err error) {
	const maxTokenBytes = 64 << 20
	reader, err := gzip.NewReader(base64.NewDecoder(base64.StdEncoding, strings.NewReader(text)))
	if err == nil {
		err = json.NewDecoder(io.LimitReader(reader, maxTokenBytes)).Decode(&t)
	}
	isEmpty := func(step probe.Step) bool { return len(step.Args) == 0 }
	switch {
	case t.Format > tokenFormat:
		return t, hint.New("the report was written by a newer rbisect", "upgrade rbisect")
	case err != nil || len(t.Probe.Steps) == 0 || slices.ContainsFunc(t.Probe.Steps, isEmpty):
		return t, hint.New("the trial's replay field is damaged", "use the report as rbisect wrote it")
	}
	return t, nil
}

// hashOutcome hashes every part of outcome on which a verdict can depend.
func hashOutcome(outcome *probe.Outcome) string {
	var fields []string
	for _, step := range outcome.Steps {
		fields = append(fields,
			fmt.Sprint(step.Role, step.Status.OK(), step.Status.TimedOut, step.Digest, len(step.Matches)))
	}
	for _, job := range outcome.Jobs {
		for _, problem := range job.Problems() {
			fields = append(fields, signature.ComputeFromMessage(problem.Message))
		}
		for _, match := range job.Matches {
			fields = append(fields, match.Pattern)
		}
	}
	slices.Sort(fields)
	return fmt.Sprintf("%.8x", sha256.Sum256([]byte(strings.Join(slices.Compact(fields), "\n"))))
}

// Run executes t.Probe without the cache. isSameOutcome is true if the outcome matches t.OutcomeHash.
func Run(ctx context.Context, runner *trial.Runner, t Token) (log string, isSameOutcome bool, err error) {
	p, err := restoreProbe(ctx, runner, t)
	if err != nil {
		return "", false, err
	}
	p.BypassCache = true
	outcome, err := runner.ExecuteProbe(ctx, p, probe.Blocking)
	if err != nil {
		return "", false, err
	}
	return runner.Printer().FormatLog(p, outcome), hashOutcome(outcome) == t.OutcomeHash, nil
}

// OpenShell starts the user's shell in the environment of t.Probe.
func OpenShell(ctx context.Context, runner *trial.Runner, t Token) error {
	if !runner.Workspace().Executor.CanOpenShell() {
		return hint.New("a shell cannot be opened in the sandbox or on a cluster",
			"if you trust the repro, add --trust, and omit --sandbox and --cluster")
	}
	p, err := restoreProbe(ctx, runner, t)
	if err != nil {
		return err
	}
	return runner.Workspace().Executor.OpenShell(ctx, p)
}

// restoreProbe restores the toolchain, revision and repro that t.Probe refers to, and returns the updated probe.
func restoreProbe(ctx context.Context, runner *trial.Runner, t Token) (p probe.Probe, err error) {
	p = t.Probe
	toolchains := runner.Workspace().Releases.Toolchains
	if t.SourceBuildDir != "" {
		if err := restoreSourceBuild(runner, t); err != nil {
			return p, err
		}
	} else if selectedToolchain, err := toolchains.ResolveName(p.Toolchain); err != nil && p.Toolchain != "" {
		var rootErr error
		if selectedToolchain, rootErr = toolchains.ResolveName(t.ToolchainRoot); rootErr != nil || t.ToolchainRoot == "/usr" {
			return p, err
		}
		p.Toolchain = selectedToolchain.Name
	}
	blobs := append([]probe.Artifact{{Hash: t.ChangesHash}}, p.Inputs...)
	isMissing := func(blob probe.Artifact) bool {
		return blob.Hash != "" && !runner.Workspace().Executor.HasArtifact(blob)
	}
	if slices.ContainsFunc(blobs, isMissing) {
		return p, hint.New("the trial was built from files that the cache does not hold",
			"give the --cache-dir of that run, or repeat the run without --no-cache")
	}
	if p.Revision, err = restoreRevision(runner, t); err != nil || p.Repro == "" {
		return p, err
	}
	if runner.Workspace().Project.Digest != t.Digest && !t.Untrusted { // triage --save adds an rbisect.yaml
		runner.Workspace().Log.Warn("the repro's files are not the same as when the report was made")
	}
	isPatched := p.Repro != t.Digest
	p.Repro = runner.Workspace().Project.Digest
	if isPatched {
		patchResult, err := runner.Workspace().ApplyPatch(ctx, t.Patch, runner.Baseline().Revision)
		p.Repro = cmp.Or(patchResult.Repro, p.Repro)
		return p, err
	}
	return p, nil
}

func restoreSourceBuild(runner *trial.Runner, t Token) error {
	toolchains := runner.Workspace().Releases.Toolchains
	release, hasRelease := toolchains.Get(t.Release)
	if _, err := os.Stat(t.SourceBuildDir); err != nil || !hasRelease && t.Release != "" || toolchains.IsRemote {
		return hint.New("the trial's compiler was built from source, and is not installed",
			"replay it without --cluster on the machine that made the report, or repeat that run to build it again")
	}
	builtToolchain := toolchain.DescribeSourceBuild(t.SourceBuildDir, release)
	builtToolchain.Name = t.Probe.Toolchain
	toolchains.Add(builtToolchain)
	return nil
}

func restoreRevision(runner *trial.Runner, t Token) (string, error) {
	library := runner.Workspace().Project.Library
	switch {
	case t.Probe.Revision == "":
		return "", nil
	case library == nil:
		return "", hint.New("the trial needs its library",
			"put the repro inside the library's git checkout, as it was")
	case t.ChangesHash == "":
		return library.ResolveRevision(t.Probe.Revision)
	}
	changes, err := runner.Workspace().Executor.ReadArtifact(probe.Artifact{Hash: t.ChangesHash})
	if err != nil {
		return "", err
	}
	return library.ImportCommit(changes)
}
