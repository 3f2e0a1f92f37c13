package tracker

import (
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"github.com/rbisect/rbisect/internal/testutil"
	"github.com/rbisect/rbisect/internal/triage/issue"
)

// loopbackTransport sends every request to one loopback server, regardless of the request's host.
type loopbackTransport string

func (address loopbackTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	request = request.Clone(request.Context())
	request.Host, request.URL.Scheme, request.URL.Host = request.URL.Host, "http", string(address)
	return http.DefaultTransport.RoundTrip(request)
}

func newLinkClient(t *testing.T) LinkClient {
	t.Helper()
	routes := http.NewServeMux()
	for route, body := range map[string]string{
		"godbolt.org/api/shortlinkinfo/ir": `{"sessions": [{"id": 1, "language": "llvm",
			"source": "define void @f() {\n ret void\n}",
			"compilers": [{"id": "optassertionstrunk", "options": "-passes=gvn"}], "executors": []}], "trees": []}`,
		"godbolt.org/api/shortlinkinfo/c": `{"sessions": [{"language": "rust", "source": "fn main() {}"},
			{"language": "c", "source": "int main(void) { return 0; }",
			"compilers": [{"id": "cg132", "options": "-O1"}, {"id": "rv64-cclang1910", "options": "-O2"}],
			"executors": [{"compiler": {"id": "cclang_trunk", "options": "-O3"}}]}]}`,
		"api.github.com/gists/abc123": `{"id": "abc123", "files": {
			"a.c": {"filename": "a.c", "truncated": false, "content": "/* ` + "```" + ` */ int a;"},
			"run.txt": {"filename": "run.txt", "truncated": false, "content": "$ clang -c a.c"}}}`,
		"api.github.com/gists/bbb111": `{"files": {"big.ll": {"truncated": true, "content": "define"}}}`,
	} {
		routes.HandleFunc("GET "+route, func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, body) })
	}
	routes.Handle("godbolt.org/api/shortlinkinfo/moved", http.RedirectHandler("https://example.com/", http.StatusFound))
	routes.HandleFunc("godbolt.org/api/shortlinkinfo/", http.NotFound)
	routes.HandleFunc("/", func(_ http.ResponseWriter, r *http.Request) { t.Errorf("%s%s was requested", r.Host, r.URL) })
	server := httptest.NewServer(routes)
	t.Cleanup(server.Close)
	return LinkClient{loopbackTransport(strings.TrimPrefix(server.URL, "http://"))}
}

func TestFollow(t *testing.T) {
	client := newLinkClient(t)
	for link, expected := range map[Link]string{
		"https://llvm.godbolt.org/z/ir": "linked1.ll: opt -S -passes=gvn linked1.ll",
		"https://compiler-explorer.com/z/c": "linked2.c: clang -O3 linked2.c, " +
			"clang-19 -S --target=riscv64-linux-gnu -O2 linked2.c",
		"https://gist.github.com/someone/abc123": "a.c: clang -c a.c",
		"https://gist.github.com/bbb111":         "its file big.ll is over 1 MB; attach that to the issue",
		"https://godbolt.org/z/moved":            "302 Found",
		"https://godbolt.org/z/gone":             "404 Not Found",
		"https://alive2.llvm.org/ce/z/ir":        "rbisect follows only links to gists, and Compiler Explorer's short links",
	} {
		post, err := client.FetchLink(t.Context(), link)
		draft := issue.ExtractDraft([]string{post}, nil)
		var builds []string
		for _, attempt := range draft.Attempts {
			builds = append(builds, attempt.Build)
		}
		actual := strings.Join(slices.Sorted(maps.Keys(draft.Files)), " ") + ": " + strings.Join(builds, ", ")
		if err != nil {
			actual = err.Error()
		}
		if actual != expected {
			t.Errorf("%s: got %q, expected %q", link, actual, expected)
		}
	}
}

func TestFindLinks(t *testing.T) {
	actual := FindLinks([]string{
		"See https://alive2.llvm.org/ce/z/a and (https://godbolt.org/z/b).",
		"https://godbolt.org/z/b https://godbolt.org.example.com/z/c https://example.com/godbolt.org/z/d",
	})
	testutil.CheckEqual(t, actual, []Link{"https://godbolt.org/z/b", "https://alive2.llvm.org/ce/z/a"})
}
