package gcc

import (
	"regexp"
	"slices"
	"strings"

	"github.com/rbisect/rbisect/internal/compiler/driver"
)

// BuildOptionsQuery implements compiler.OptionLister.
func (c Command) BuildOptionsQuery() []string {
	return c.WithoutOptions(func(o driver.Option) bool {
		return !setsLevel(o) && !strings.HasPrefix(o[0], "-f") && !strings.HasPrefix(o[0], "-m")
	}).WithArgs("-Q", "--help=optimizers")
}

var (
	enabledOption = regexp.MustCompile(`(?m)^\s+(-f[\w-]+)\s+\[enabled\]`)
	// notOptimization matches the listed options that change the language, the ABI or the debug information.
	notOptimization = regexp.MustCompile(`^-f(no-.*|.*exceptions|.*unwind-tables|rtti|threadsafe-statics|short-.*|` +
		`(reg|pcc)-struct-return|pack-struct|wrapv.*|trapv|plt|semantic-interposition|stack-.*|var-tracking.*|` +
		`math-errno|signed-zeros|trapping-math|rounding-math|signaling-nans|fp-int-builtin-inexact|inline-atomics)$`)
)

// ParseEnabledOptions implements compiler.OptionLister.
func (Command) ParseEnabledOptions(output string) []string {
	var options []string
	for _, match := range enabledOption.FindAllStringSubmatch(output, -1) {
		if !notOptimization.MatchString(match[1]) && !slices.Contains(options, match[1]) {
			options = append(options, match[1])
		}
	}
	return options
}
