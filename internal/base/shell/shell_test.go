package shell

import (
	"math/rand/v2"
	"os/exec"
	"slices"
	"strings"
	"testing"
)

func generateTokens(r *rand.Rand) []string {
	letters := []rune("ab1 \t\n'\"\\$*?[]{}~#=!;&|<>()-,é`")
	tokens := make([]string, 1+r.IntN(4))
	for i := range tokens {
		for range r.IntN(5) {
			tokens[i] += string(letters[r.IntN(len(letters))])
		}
	}
	return tokens
}

func TestQuotedTokensRoundTripThroughShell(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 1))
	var tokens []string
	for range 300 {
		tokens = append(tokens, generateTokens(r)...)
	}
	cmd := exec.CommandContext(t.Context(), "sh", "-c", `printf '%s\0' `+JoinArgs(tokens))
	cmd.Dir = t.TempDir()
	if out, err := cmd.Output(); err != nil || string(out) != strings.Join(tokens, "\x00")+"\x00" {
		t.Errorf("got %q, %v, expected %q", out, err, tokens)
	}
}

func TestParseCommandInvertsJoin(t *testing.T) {
	r := rand.New(rand.NewPCG(2, 2))
	for range 2000 {
		tokens := append([]string{"clang"}, generateTokens(r)...)
		if actual, err := ParseCommand(JoinArgs(tokens)); err != nil || !slices.Equal(actual, tokens) {
			t.Fatalf("%q was parsed as %q, %v", tokens, actual, err)
		}
	}
}

func TestLiteralCommandsNeedNoShell(t *testing.T) {
	for command, expected := range map[string][]string{
		"clang++ -c a.cpp # why":     {"clang++", "-c", "a.cpp"},
		`cc "-DA=b c" '' a\ b.c`:     {"cc", "-DA=b c", "", "a b.c"},
		"cc \\\n  -DS=\\\"x\\\" a.c": {"cc", `-DS="x"`, "a.c"},
		"cc '$HOME/*.c'":             {"cc", "$HOME/*.c"},
	} {
		if actual, err := ParseCommand(command); err != nil || !slices.Equal(actual, expected) {
			t.Errorf("ParseCommand(%q) = %q, %v", command, actual, err)
		}
	}
}

func TestParseCommandSelectsShell(t *testing.T) {
	for shell, commands := range map[string][]string{
		"sh": {
			"cc *.c", "cc $FLAGS a.c", `cc "$(cat flags)"`, "cc ~/a.c", "CC=clang make", "cc a.c >log", "cc a.c && ./a.out",
			"cc a.c\n./a.out", "! cc a.c", "cc a.c &", "cd build", "exit 1", "export A=b",
			"xargs -I{} cc {} ${A}", `cc "{a,b}" $A`,
		},
		"bash": {
			"source env.sh", "[[ -f a.o ]]", "set -o pipefail; cc a.c | cat", "diff <(./a.out) out", "cc {a,b}.c",
			"cc a.c &>log", `cc $'-DA=\t' $B`,
		},
	} {
		for _, command := range commands {
			if actual, err := ParseCommand(command); err != nil || !slices.Equal(actual, []string{shell, "-c", command}) {
				t.Errorf("ParseCommand(%q) = %q, %v, expected %s", command, actual, err, shell)
			}
		}
	}
	if actual, err := ParseCommand("cc 'a.c"); err == nil {
		t.Errorf("an open quote gave %q", actual)
	}
}

func TestFormatCommand(t *testing.T) {
	for command, expected := range map[string]string{
		`cc "a b.c"`:    "cc 'a b.c'",
		"cc *.c":        "cc *.c",
		"cc a.c; true":  "sh -c 'cc a.c; true'",
		"source env.sh": "bash -c 'source env.sh'",
	} {
		if args, err := ParseCommand(command); err != nil || FormatCommand(args) != expected {
			t.Errorf("%q: got %q, %v", command, FormatCommand(args), err)
		}
	}
}

func TestFormatAssignments(t *testing.T) {
	if actual := FormatAssignments([]string{"A=b=c", "B=x y", "C="}); actual != "A=b=c B='x y' C='' " {
		t.Errorf("got %q", actual)
	}
}

func TestListPrograms(t *testing.T) {
	actual := ListPrograms("# llc\nA=1 hipcc $(hipconfig -C) a.hip\nif true; then $CXX a.cpp | tee log; fi")
	if !slices.Equal(actual, []string{"hipcc", "hipconfig", "true", "tee"}) {
		t.Errorf("got %q", actual)
	}
}
