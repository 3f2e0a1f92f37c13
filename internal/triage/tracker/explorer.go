package tracker

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// An explorerState is the response to Compiler Explorer's GET /api/shortlinkinfo/{id}.
type explorerState struct {
	Sessions []struct {
		Language, Source string
		Compilers        []explorerCompiler
		Executors        []struct{ Compiler explorerCompiler }
	}
}

type explorerCompiler struct{ ID, Options string }

var (
	explorerSuffixes = map[string]string{
		"c": ".c", "c++": ".cpp", "llvm": ".ll", "hip": ".hip", "cuda": ".cu", "openclc": ".cl",
	}
	// A compiler ID, such as opttrunk, cclang1910 or rv64-clang, contains the tool and an optional target and release.
	releaseInID = regexp.MustCompile(`(?:clang|opt|llc)(\d\d)\d\d$`)
	targetsInID = [][2]string{{"rv64", "riscv64-linux-gnu"}, {"rv32", "riscv32-linux-gnu"}, {"armv8", "aarch64-linux-gnu"}}
)

func (s explorerState) formatPost() (post string) {
	for i, session := range s.Sessions {
		suffix := explorerSuffixes[session.Language]
		if suffix == "" {
			continue
		}
		name := fmt.Sprintf("linked%d%s", i+1, suffix)
		post += formatCodeBlock(name, session.Source)
		var commands []string
		for _, compiler := range session.Compilers {
			commands = append(commands, compiler.formatCommand(name, "-S"))
		}
		for _, executor := range session.Executors {
			if command := executor.Compiler.formatCommand(name, ""); command != "" {
				commands = append(commands, command+"$ ./a.out\n")
			}
		}
		commands = slices.DeleteFunc(commands, func(command string) bool { return command == "" })
		if len(commands) > 0 {
			post += formatCodeBlock("", strings.Join(commands, ""))
		}
	}
	return post
}

// formatCommand returns the terminal session line that compiles file, or "" if c is not an LLVM compiler.
func (c explorerCompiler) formatCommand(file, mode string) string {
	tool := ""
	switch {
	case strings.HasPrefix(c.ID, "opt"):
		tool = "opt"
	case strings.HasPrefix(c.ID, "llc"):
		tool, mode = "llc", ""
	case strings.HasSuffix(file, ".hip"):
		tool, mode = "hipcc", mode+" --cuda-device-only"
	case strings.Contains(c.ID, "clang"):
		tool = "clang"
		if strings.HasSuffix(file, ".cpp") {
			tool = "clang++"
		}
		for _, target := range targetsInID {
			if strings.HasPrefix(c.ID, target[0]) {
				mode += " --target=" + target[1]
			}
		}
	default:
		return ""
	}
	if release := releaseInID.FindStringSubmatch(c.ID); release != nil && tool != "hipcc" {
		tool += "-" + release[1]
	}
	line := strings.Join(strings.Fields(fmt.Sprint("$ ", tool, " ", mode, " ", c.Options, " ", file)), " ")
	if strings.Contains(c.ID, "trunk") {
		line += " # trunk"
	}
	return line + "\n"
}
