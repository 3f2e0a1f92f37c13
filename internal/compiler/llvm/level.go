package llvm

import (
	"regexp"
	"slices"
	"strings"

	"github.com/rbisect/rbisect/internal/compiler/driver"
)

var levelPipeline = regexp.MustCompile(`default<(O[0-3sz])>`)

func parseLevel(o Option) string {
	if pipeline, ok := o.Value("-passes", "--passes"); ok {
		if match := levelPipeline.FindStringSubmatch(pipeline); match != nil {
			return match[1]
		}
	}
	flag := o[0]
	if len(o) == 2 && (flag == "-Xclang" || strings.HasPrefix(flag, "-Xarch_")) {
		flag = o[1]
	}
	return driver.ParseLevel(flag)
}

// Level returns the requested optimization level, such as "O2". It is "" if c uses the tool's default, or requests
// different levels for host and device.
func (c Command) Level() string {
	level := ""
	for _, option := range c.Options() {
		if requestedLevel := parseLevel(option); requestedLevel != "" && strings.HasPrefix(option[0], "-X") {
			return ""
		} else if requestedLevel != "" {
			level = requestedLevel
		}
	}
	return level
}

// ListLevels implements compiler.Command.
func (c Command) ListLevels() []string {
	switch level := c.Level(); {
	case c.Tool == LLC:
		return driver.ListLevels("")[:4]
	case c.Tool == Opt && level == "":
		return nil // c specifies a pass pipeline instead of a level
	default:
		return driver.ListLevels(level)
	}
}

// replaceLevel returns c with its optimization level set to level.
func replaceLevel(c Command, level string) Command {
	if c.Tool == Opt && c.Level() == "" {
		return c
	}
	if c.Tool == Opt && len(c.Values("-passes", "--passes")) > 0 {
		editedCommand := c.WithArgs()
		for i, arg := range editedCommand.Args {
			editedCommand.Args[i] = levelPipeline.ReplaceAllLiteralString(arg, "default<"+level+">")
		}
		return editedCommand
	}
	if c.Tool == LLC && !slices.Contains(c.ListLevels(), level) {
		level = "O2" // the level of clang's back end at -Os
	}
	return c.WithoutOptions(setsLevel).WithArgs("-" + level)
}

func setsLevel(o Option) bool { return parseLevel(o) != "" }
