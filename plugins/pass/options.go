package pass

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/rbisect/rbisect/internal/base/english"
	"github.com/rbisect/rbisect/plugins"
	"github.com/rbisect/rbisect/plugins/search"
)

// findOptions is findPass for a compiler that has no pass limit. It disables options at an optimizing level, because
// enabling them at -O0 has no effect.
func (s passSearch) findOptions(ctx context.Context) (plugins.Finding, error) {
	var reasons []string
	for _, d := range listDirections(s.failure) {
		options := optionSearch{passSearch: s, role: d.role, enabledVerdict: plugins.Bad, disabledVerdict: plugins.Good}
		if d.role == plugins.Required {
			options.enabledVerdict, options.disabledVerdict = options.disabledVerdict, options.enabledVerdict
		}
		for _, options.level = range d.levels {
			if baseline, err := options.tryDisabling(ctx, nil, true); err != nil {
				return plugins.Finding{}, err
			} else if baseline.Verdict != options.enabledVerdict || options.levelName() == "O0" {
				continue
			}
			minimalOptions, err := options.findMinimalOptions(ctx)
			if err != nil {
				return plugins.Finding{}, err
			} else if len(minimalOptions) > 0 {
				return options.confirmOptions(ctx, minimalOptions)
			}
			reasons = append(reasons, "At -"+options.levelName()+" the build is not "+string(options.disabledVerdict)+
				" with every optimization option turned off.")
			break
		}
	}
	return plugins.Finding{
		Status: plugins.None, Summary: "is not down to any optimization option", Notes: reasons,
	}, nil
}

// An optionSearch finds the options of one optimization level that determine the verdict.
type optionSearch struct {
	passSearch
	role  plugins.Role
	level string // "" is the baseline level
	// enabledVerdict is the verdict at level, and disabledVerdict the verdict to reach by disabling options.
	enabledVerdict, disabledVerdict plugins.Verdict
}

// levelName returns "" if the build's commands use different levels, or specify none.
func (s optionSearch) levelName() string { return cmp.Or(s.level, s.failure.Level) }

func negateOptions(options []string) []string {
	var flags []string
	for _, option := range options {
		flags = append(flags, "-fno-"+strings.TrimPrefix(option, "-f"))
	}
	return flags
}

func (s optionSearch) tryDisabling(ctx context.Context, disabled []string, isStep bool) (plugins.Trial, error) {
	change := plugins.Change{Level: s.level, AddFlags: negateOptions(disabled), Hints: plugins.Hints{Step: isStep}}
	if len(disabled) > 2 {
		change.Hints.Name = strings.TrimSpace(s.level + " " + english.FormatCount(len(disabled), "option") + " off")
	}
	if !isStep {
		change.Hints.Extent = plugins.Proof
	}
	return s.prober.Try(ctx, change)
}

// findMinimalOptions returns a minimal set of options that changes the verdict when disabled. It starts with the
// options that lower levels lack, because those are the most likely.
func (s optionSearch) findMinimalOptions(ctx context.Context) ([]string, error) {
	changesVerdict := func(ctx context.Context, disabled []string) (bool, error) {
		if len(disabled) == 0 {
			return false, nil
		}
		trial, err := s.tryDisabling(ctx, disabled, true)
		return trial.Verdict == s.disabledVerdict, err
	}
	all, err := s.passes.ListOptions(ctx, s.level)
	if err != nil {
		return nil, err
	}
	for _, lower := range []string{"O2", "O1", "O0", ""} {
		var lowerLevelOptions []string
		if lower != "" {
			if lowerLevelOptions, err = s.passes.ListOptions(ctx, lower); err != nil {
				return nil, err
			}
		}
		disabled := slices.DeleteFunc(slices.Clone(all), func(option string) bool {
			return slices.Contains(lowerLevelOptions, option)
		})
		if hasChanged, err := changesVerdict(ctx, disabled); err != nil {
			return nil, err
		} else if hasChanged {
			return search.Smallest(ctx, disabled, changesVerdict)
		}
	}
	return nil, nil
}

// confirmOptions runs the full build with options enabled and disabled, and reports them if the verdict changes.
func (s optionSearch) confirmOptions(ctx context.Context, options []string) (plugins.Finding, error) {
	enabledTrial, err := s.tryDisabling(ctx, nil, false)
	if err != nil {
		return plugins.Finding{}, err
	}
	disabled, err := s.tryDisabling(ctx, options, false)
	if err != nil {
		return plugins.Finding{}, err
	}
	flags, name := strings.Join(negateOptions(options), " "), english.JoinOr(options)
	if enabledTrial.Verdict != s.enabledVerdict || disabled.Verdict != s.disabledVerdict {
		note := "The search pointed to " + flags + ", which the full build did not confirm."
		return plugins.Finding{Status: plugins.Inconclusive, Notes: []string{note}}, nil
	}
	finding := plugins.Finding{
		Status: plugins.Found, Culprits: options, Summary: "goes away with " + flags,
		Pass: &plugins.Pass{Role: s.role, Name: name, Level: s.levelName(), Target: "host"},
		Repeat: []plugins.Repeat{
			{Point: "with " + english.JoinAnd(options), Verdict: enabledTrial.Verdict, Command: enabledTrial.Command},
			{Point: "with " + flags, Verdict: disabled.Verdict, Command: disabled.Command},
		},
	}
	if enabledTrial.Measured != nil && disabled.Measured != nil && s.role == plugins.Breaks {
		disabledSwitch := plugins.Switch{Pass: name, Flags: negateOptions(options)}
		finding.Gains = []plugins.Gain{
			{Switch: disabledSwitch, From: enabledTrial.Measured.Value, To: disabled.Measured.Value},
		}
	}
	switch {
	case s.role == plugins.Required:
		finding.Summary = "is gone at -" + s.level + " only thanks to " + name
	case disabled.Works():
		finding.Workarounds = []string{"add " + flags}
	case disabled.NewFailure != "":
		finding.Notes = []string{flags + " avoids this failure, but has another: " + disabled.NewFailure}
	}
	return finding, nil
}
