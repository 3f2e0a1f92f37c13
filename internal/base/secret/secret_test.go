package secret

import (
	"errors"
	"io/fs"
	"os/exec"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/rbisect/rbisect/internal/base/hint"
	"github.com/rbisect/rbisect/internal/base/shell"
)

const testValue = "made-up-4711"

func TestIsCredential(t *testing.T) {
	for expected, entries := range map[bool][]string{
		true: {
			"UPLOAD_PASSWORD", "PGPASSWORD", "CI_JOB_TOKEN", "GITHUB_TOKEN_2", "AWS_SECRET_ACCESS_KEY", "apiKey",
			"npm_config__authToken", "MYSQL_PWD", "DB_PASS", "--api-token", "GH_PAT",
			"PASSWORD=123456", "SECRET=/no/such/4711",
		},
		false: {
			"USE_TOKENIZER", "TOKENIZERS_PARALLELISM", "PWD", "OLDPWD", "SSH_AUTH_SOCK", "GIT_ASKPASS", "GIT_AUTHOR_NAME",
			"LLVM_PASS", "SORT_KEY", "TOKEN_FILE", "EOF_TOKEN", "MAX_TOKENS", "SECRET_LIBRARY", "WITH_SECRET", "PATH",
			"TOKEN=ON", "TOKEN=1", "PASSWORD=true", "PASSWORD=", "TOKEN=100000000", "TOKEN=0xffffffff", "TOKEN=$OTHER",
			"TOKEN=TOKEN-NOTFOUND", "CREDENTIALS=" + t.TempDir(),
		},
	} {
		for _, entry := range entries {
			name, value, hasValue := strings.Cut(entry, "=")
			if !hasValue {
				value = testValue
			}
			if isCredential(name, value) != expected {
				t.Errorf("isCredential(%q, %q) is not %t", name, value, expected)
			}
		}
	}
}

func TestRedact(t *testing.T) {
	gitHubToken := "ghp_" + strings.Repeat("a1", 18)
	for _, test := range []struct{ command, text, expected string }{
		{"cmake -DUPLOAD_PASSWORD:STRING=" + testValue, "using " + testValue + ".", "using ${UPLOAD_PASSWORD}."},
		{"export API_TOKEN=" + testValue + "; make", "x" + testValue + "x", "x${API_TOKEN}x"},
		{"upload --api-token " + testValue, testValue, "${API_TOKEN}"},
		{"curl -u ci:" + testValue, testValue, "${USER_PASSWORD}"},
		{`sh -c 'make SECRET="a b c d e"'`, "a b c d e", "${SECRET}"},
		{`make CFLAGS='-O2 -DAPI_KEY=\"` + testValue + `\"'`, testValue, "${API_KEY}"},
		{"PASSWORD='p@ss/w\"rd' make", `p%40ss%2Fw%22rd p@ss/w\"rd`, "${PASSWORD} ${PASSWORD}"},
		{"TOKEN=first-4711 a; TOKEN=second-4711 b", "first-4711 second-4711", "${TOKEN} ${TOKEN_2}"},
		{"A_TOKEN=" + testValue + " B_TOKEN=" + testValue, "B_TOKEN=" + testValue, "B_TOKEN=${B_TOKEN}"},
		{"PASSWORD=test make", "PASSWORD=test: test.c", "PASSWORD=${PASSWORD}: test.c"},
		{"PASSWORD=template make", "templates template", "templates ${PASSWORD}"},
		{"PASSWORD=" + testValue, "made-up... PASSWORD=ma... ma...", "${PASSWORD}... PASSWORD=${PASSWORD}... ma..."},
		{
			"cmake -DMIRROR=https://ci:" + testValue + "@host/", "https://ci:" + testValue + "@host/ " + testValue,
			"https://${MIRROR_USERINFO}@host/ ${MIRROR_PASSWORD}",
		},
		{"", "https://ci:p@ss@host/a@b", "https://REDACTED@host/a@b"},
		{"", "https://host/a?ref=main&private_token=" + testValue, "https://host/a?ref=main&private_token=REDACTED"},
		{"", "token " + gitHubToken + ".", "token REDACTED."},
		{"", "Authorization: Bearer " + testValue, "Authorization: Bearer REDACTED"},
		{"", "PRIVATE KEY-----\n" + strings.Repeat("A", 64) + "\nAAA=\n-----END", "PRIVATE KEY-----\nREDACTED\n-----END"},
	} {
		redactor := &Redactor{RedactPrefixes: true}
		redactor.AddCommand(test.command)
		actual := redactor.RedactText(test.text)
		if actual != test.expected {
			t.Errorf("after %q: Redact(%q) = %q, expected %q", test.command, test.text, actual, test.expected)
		}
		if secondResult := redactor.RedactText(actual); secondResult != actual {
			t.Errorf("Redact is not idempotent: %q becomes %q", actual, secondResult)
		}
	}
}

func TestRedactPreservesOtherText(t *testing.T) {
	for _, text := range []string{
		"cmake -DUSE_TOKENIZER=ON -DUSE_PASSWORD=1 -DEOF_TOKEN=end_of_file",
		"opt --passes instcombine --pass=InstCombinePass",
		`make TOKEN="$OTHER" PASSWORD=$(cat password.txt)`,
		"git clone ssh://git@host/lib git@host:lib https://host/@scope/name",
		`printf "https://%s:%s@%s" https://ci:${TOKEN}@host https://ci:$TOKEN@host`,
		"highp_" + strings.Repeat("a", 40),
	} {
		redactor := &Redactor{}
		redactor.AddCommand(text)
		if actual := redactor.RedactText(text); actual != text {
			t.Errorf("%q becomes %q", text, actual)
		}
	}
}

func TestRedactedCommandPrintsTheSameOutput(t *testing.T) {
	for _, value := range []string{testValue, "it's a $ecret", `back\slash "quote"`} {
		redactor := &Redactor{}
		redactor.AddVariable("PASSWORD", value)
		escapedValue := strings.NewReplacer(`\`, `\\`, `"`, `\"`, `$`, `\$`).Replace(value)
		command := "printf '[%s]' " + shell.JoinArgs([]string{value, "-DPASSWORD=" + value, "a b " + value}) +
			` "it's ` + escapedValue + `"`
		redactedCommand, variables := redactor.RedactCommand(command)
		if len(variables) != 4 || strings.Contains(redactedCommand, value[:7]) {
			t.Errorf("%s becomes %s, with the variables %q", command, redactedCommand, variables)
		}
		runShell := func(script string) string {
			process := exec.CommandContext(t.Context(), "sh", "-c", script)
			process.Env = []string{"PASSWORD=" + value}
			output, err := process.Output()
			if err != nil {
				t.Fatalf("%s: %v", script, err)
			}
			return string(output)
		}
		if actual, expected := runShell(redactedCommand), runShell(command); actual != expected {
			t.Errorf("%s prints %s, expected %s", redactedCommand, actual, expected)
		}
	}
}

func TestMaskPreservesLength(t *testing.T) {
	redactor := &Redactor{}
	redactor.AddVariable("PASSWORD", testValue)
	content := []byte("\xff\x00char p[13] = \"" + testValue + "\";\n")
	if actual := string(redactor.MaskContent(content)); actual != "\xff\x00char p[13] = \"xxxxxxxxxxxx\";\n" {
		t.Errorf("the masked content is %q", actual)
	}
	if !strings.Contains(string(content), testValue) {
		t.Error("Mask modified its argument")
	}
}

func TestReferencesRoundTrip(t *testing.T) {
	const text = "-DPASSWORD=" + testValue + " -DMIRROR=https://ci:abc@host/"
	redactor := &Redactor{}
	redactor.AddCommand(text)
	storedText := redactor.InsertReferences(text)
	if strings.Contains(storedText, testValue) || strings.Contains(storedText, "abc") {
		t.Errorf("%q contains a credential", storedText)
	}
	if actual := ResolveReferences(storedText, redactor.LookUp); actual != text {
		t.Errorf("%q resolves to %q", storedText, actual)
	}
	if actual := ResolveReferences(storedText, new(Redactor).LookUp); actual != storedText {
		t.Errorf("with no credentials, %q resolves to %q", storedText, actual)
	}
}

func TestStripUserInfo(t *testing.T) {
	for address, expected := range map[string]string{
		"https://dev:token@example.com/lib.git": "https://example.com/lib.git",
		"https://token@example.com/lib.git":     "https://example.com/lib.git",
		"--cluster=nats://t@a:1,nats://t@b:1":   "--cluster=nats://a:1,nats://b:1",
		"ssh://git:password@example.com/lib":    "ssh://example.com/lib",
		"ssh://git@example.com/lib.git":         "ssh://git@example.com/lib.git",
		"git@example.com:lib.git":               "git@example.com:lib.git",
	} {
		if actual := StripUserInfo(address); actual != expected {
			t.Errorf("StripUserInfo(%q) = %q, expected %q", address, actual, expected)
		}
	}
}

func TestMapStringsReturnsADeepCopy(t *testing.T) {
	type status string
	type record struct {
		Status status
		Time   time.Time
		Empty  []string
		Fields map[string][]string
		Next   *record
	}
	now := time.Now()
	newRecord := func(text string) record {
		return record{"a", now, []string{}, nil, &record{Fields: map[string][]string{text: {text}}}}
	}
	originalRecord := newRecord("a")
	if actual := MapStrings(originalRecord, strings.ToUpper); !reflect.DeepEqual(actual, newRecord("A")) {
		t.Errorf("the copy is %+v", actual)
	}
	if !reflect.DeepEqual(originalRecord, newRecord("a")) {
		t.Errorf("the original is now %+v", originalRecord)
	}
}

func TestRedactError(t *testing.T) {
	redactor := &Redactor{}
	redactor.AddVariable("PASSWORD", testValue)
	err := redactor.RedactError(hint.WrapError(&fs.PathError{Op: "open", Path: testValue, Err: fs.ErrNotExist}, testValue))
	if strings.Contains(err.Error(), testValue) || hint.ExtractFromError(err) != "${PASSWORD}" ||
		!errors.Is(err, fs.ErrNotExist) {
		t.Errorf("the error is %q, with the hint %q", err, hint.ExtractFromError(err))
	}
}
