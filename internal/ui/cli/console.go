package cli

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"strings"
	"syscall"
	"text/tabwriter"

	"golang.org/x/term"

	"github.com/rbisect/rbisect/internal/base/hint"
	"github.com/rbisect/rbisect/internal/base/secret"
	"github.com/rbisect/rbisect/internal/render"
)

// A console writes results to stdout, and redacted diagnostics and progress to stderr.
type console struct {
	stdout, stderr io.Writer
	redactor       *secret.Redactor
	cancel         context.CancelCauseFunc // cancels the command when a write to stderr fails with EPIPE
}

// newRedactor returns a redactor for the credentials in the environment and in the command line args.
func newRedactor(args []string) *secret.Redactor {
	redactor := secret.NewEnvironmentRedactor()
	redactor.AddArguments(args...)
	for _, arg := range args {
		// The argument may be a shell command, or a flag that is followed by one.
		if flag, value, found := strings.Cut(arg, "="); found && strings.HasPrefix(flag, "--") {
			arg = value
		}
		redactor.AddCommand(arg)
	}
	return redactor
}

func (c *console) printWarning(message string) { c.printDiagnostic("warning: " + message) }

func (c *console) printError(err error) {
	c.printDiagnostic("rbisect: " + err.Error())
	if hintText := hint.ExtractFromError(err); hintText != "" {
		c.printDiagnostic("hint: " + hintText)
	}
}

// printDiagnostic redacts line and writes it to standard error.
func (c *console) printDiagnostic(line string) {
	if _, err := fmt.Fprintln(c.stderr, render.SanitizeText(c.redactor.RedactText(line))); errors.Is(err, syscall.EPIPE) {
		c.cancel(err)
	}
}

func printJSON[T any](w io.Writer, value T, isIndented bool) error {
	encoder := json.NewEncoder(render.EscapeJSONControls(w))
	encoder.SetEscapeHTML(false)
	if isIndented {
		encoder.SetIndent("", "  ")
	}
	return encoder.Encode(value)
}

func (c *console) printTable(rows [][]string) error {
	table := tabwriter.NewWriter(c.stdout, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		_, _ = fmt.Fprintln(table, render.SanitizeText(strings.Join(row, "\t")))
	}
	return table.Flush()
}

func (c *console) newLogger() *slog.Logger {
	return slog.New(slog.NewJSONHandler(render.EscapeJSONControls(c.stderr), nil))
}

// newConfirmFunc returns a function that prompts before a download or a build without isolation. The function returns
// true without reading input if assumeYes is set, and false if standard input is not a terminal.
func (c *console) newConfirmFunc(ctx context.Context, assumeYes bool) func(prompt string) bool {
	return func(prompt string) bool {
		c.printDiagnostic(prompt)
		if assumeYes {
			return true
		} else if !term.IsTerminal(int(os.Stdin.Fd())) {
			c.printDiagnostic("hint: add --yes to allow that")
			return false
		}
		c.printDiagnostic("Continue? [y/N]")
		responses := make(chan string, 1)
		go func() {
			response, _ := bufio.NewReader(os.Stdin).ReadString('\n')
			responses <- response
		}()
		select {
		case response := <-responses:
			return strings.HasPrefix(strings.ToLower(strings.TrimSpace(response)), "y")
		case <-ctx.Done():
			return false
		}
	}
}
