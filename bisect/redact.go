package bisect

import (
	"fmt"
	"os"
	"slices"

	"github.com/rbisect/rbisect/internal/base/english"
	"github.com/rbisect/rbisect/internal/base/secret"
	"github.com/rbisect/rbisect/internal/experiment/replay"
	"github.com/rbisect/rbisect/internal/input/recipe"
	"github.com/rbisect/rbisect/internal/probe"
	"github.com/rbisect/rbisect/repro"
)

// newRedactor returns a redactor for the credentials that are known before the repro is opened.
func newRedactor(r *repro.Repro, options Options) *secret.Redactor {
	redactor := secret.NewEnvironmentRedactor()
	redactor.RedactPrefixes = !options.Untrusted && !options.Sandbox && !options.isMarkedUntrusted(r)
	redactor.AddVariable("RBISECT_CLUSTER_TOKEN", options.Cluster.Token)
	redactor.AddVariable("RBISECT_CLUSTER", options.Cluster.URL)
	addSettingsCredentials(redactor, r.Settings)
	return redactor
}

func addSettingsCredentials(redactor *secret.Redactor, s repro.Settings) {
	redactor.AddArguments(s.Defines...)
	for _, command := range []string{s.Build, s.Prepare, s.Run, s.Script, s.CompilerBuild} {
		redactor.AddCommand(command)
	}
	for _, choice := range s.Choices {
		for _, option := range choice.Options {
			redactor.AddArguments(slices.Concat(option.Env, option.Flags)...)
		}
	}
	redactor.AddVariable("LIBRARY", s.Library)
	redactor.AddVariable("COMPILER_SOURCE", s.CompilerSource)
}

func addCMakeCredentials(redactor *secret.Redactor, settings recipe.CMakeSettings) {
	entries := settings.Entries
	if settings.Directory != nil {
		entries = slices.Concat(entries, settings.Directory.Cache)
	}
	for _, entry := range entries {
		redactor.AddVariable(entry.Name, entry.Value)
	}
	redactor.AddArguments(settings.Env...)
}

// addTrialCredentials adds the credentials in p, and in the compiler commands of outcome, which may be nil.
func addTrialCredentials(redactor *secret.Redactor, p probe.Probe, outcome *probe.Outcome) {
	redactor.AddArguments(slices.Concat(p.Env, p.Edits.Add)...)
	redactor.AddCommand(p.Prepare)
	for _, step := range p.Steps {
		redactor.AddArguments(slices.Concat(step.Env, step.Args)...)
	}
	if outcome == nil {
		return
	}
	for _, job := range outcome.Jobs {
		redactor.AddArguments(slices.Concat(job.Env, job.Args)...)
	}
}

func redactEvents(notify eventReporter, redactor *secret.Redactor) eventReporter {
	return func(event Event) { notify(secret.MapStrings(event, redactor.RedactText)) }
}

// redactReport removes the credentials from every field of report. Every output format is rendered from the result.
func redactReport(report *Report, redactor *secret.Redactor) {
	*report = secret.MapStrings(*report, func(text string) string { return text }) // deep copy: findings share fields
	var variables []string
	for _, command := range listCommands(report) {
		redactedCommand, referencedVariables := redactor.RedactCommand(*command)
		*command, variables = redactedCommand, append(variables, referencedVariables...)
	}
	*report = secret.MapStrings(*report, redactor.RedactText)
	if len(variables) > 0 {
		slices.Sort(variables)
		report.Notes = append(report.Notes, fmt.Sprintf(
			"Credentials are redacted. If the build needs them, export %s before you run the report's commands.",
			english.JoinAnd(slices.Compact(variables))))
	}
}

// listCommands returns the fields of report that hold shell commands.
func listCommands(report *Report) (commands []*string) {
	for i := range report.Failures {
		failure := &report.Failures[i]
		commands = append(commands, &failure.Command, &failure.FixedCommand)
		if failure.Reduced != nil {
			commands = append(commands, &failure.Reduced.Build)
		}
		for _, finding := range failure.Axes {
			for j := range finding.Repeat {
				commands = append(commands, &finding.Repeat[j].Command)
			}
			if finding.Evidence != nil {
				commands = append(commands, &finding.Reproducer, &finding.Reduced)
			}
		}
	}
	return commands
}

// resolveCredentials returns token with its credentials, from reproSettings, the CMake build directory and the
// environment. A confined build gets only those of reproSettings, because a token in an untrusted report could
// otherwise request any environment variable.
func (s *session) resolveCredentials(token replay.Token, reproSettings repro.Settings) replay.Token {
	source := s.redactor
	isConfined := s.options.Sandbox || s.workspace.Untrusted || s.options.Cluster.URL != ""
	if isConfined {
		source = &secret.Redactor{}
	}
	addSettingsCredentials(source, reproSettings)
	var missingVariables []string
	token = token.ResolveCredentials(func(variable string) (string, bool) {
		value, found := source.LookUp(variable)
		if !found && !isConfined {
			value, found = os.LookupEnv(variable)
		}
		if !found {
			missingVariables = append(missingVariables, variable)
			return secret.Placeholder, true
		}
		return value, true
	})
	for _, variable := range slices.Compact(slices.Sorted(slices.Values(missingVariables))) {
		s.log.Warn(fmt.Sprintf("the report does not store the credential %s, so the build gets %s; "+
			"outside the sandbox, export that variable to supply it", variable, secret.Placeholder))
	}
	addTrialCredentials(s.redactor, token.Probe, nil)
	return token
}
