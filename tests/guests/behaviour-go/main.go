// The tools of the behaviour suite that every language's SDK must pass.
package main

import (
	"context"
	"errors"
	"io"
	"math/rand/v2"
	"net/http"
	"os"
	"strings"
	"sync"
	"time"

	"toolcell"
	"toolcell/keyvalue"
	_ "toolcell/wasihttp"
)

type text struct {
	Text string `json:"text"`
}

func echo(_ context.Context, in text) (string, error) {
	return in.Text, nil
}

type code struct {
	Code string `json:"code"`
}

func fail(_ context.Context, in code) (toolcell.Done, error) {
	return toolcell.Done{}, toolcell.Fail(in.Code, "it failed on request")
}

func crash(context.Context, struct{}) (toolcell.Done, error) {
	panic("it crashed on request")
}

type steps struct {
	Steps uint32 `json:"steps"`
}

func count(_ context.Context, in steps) (string, error) {
	for done := range in.Steps {
		toolcell.Progress(float64(done+1), float64(in.Steps), "")
	}
	return "done", nil
}

type number struct {
	Value float64 `json:"value"`
}

func random(context.Context, struct{}) (number, error) {
	return number{rand.Float64()}, nil
}

type path struct {
	Path string `json:"path"`
}

func readFile(_ context.Context, in path) (string, error) {
	data, err := os.ReadFile(in.Path)
	return string(data), err
}

type file struct {
	path
	text
}

func writeFile(_ context.Context, in file) (toolcell.Done, error) {
	return toolcell.Done{}, os.WriteFile(in.Path, []byte(in.Text), 0o644)
}

type request struct {
	URL    string `json:"url"`
	Method string `json:"method,omitempty"`
}

type response struct {
	Status int    `json:"status"`
	Body   string `json:"body"`
}

func fetch(ctx context.Context, in request) (response, error) {
	var sent io.Reader
	if in.Method == http.MethodPost {
		sent = strings.NewReader("sent")
	}
	outgoing, err := http.NewRequestWithContext(ctx, in.Method, in.URL, sent)
	if err != nil {
		return response{}, err
	}
	incoming, err := http.DefaultClient.Do(outgoing)
	if err != nil {
		return response{}, err
	}
	defer incoming.Body.Close()
	body, err := io.ReadAll(incoming.Body)
	return response{incoming.StatusCode, string(body)}, err
}

type urls struct {
	URLs []string `json:"urls"`
}

type bodies struct {
	Bodies []string `json:"bodies"`
}

func fetchAll(ctx context.Context, in urls) (bodies, error) {
	all := make([]string, len(in.URLs))
	failures := make([]error, len(in.URLs))
	var group sync.WaitGroup
	for i, url := range in.URLs {
		group.Go(func() {
			answer, err := fetch(ctx, request{URL: url})
			all[i] = answer.Body
			failures[i] = err
		})
	}
	group.Wait()
	return bodies{all}, errors.Join(failures...)
}

type name struct {
	Name string `json:"name"`
}

func env(_ context.Context, in name) (string, error) {
	return os.Getenv(in.Name), nil
}

type who struct {
	Account string `json:"account,omitempty"`
	Tenant  string `json:"tenant,omitempty"`
}

func whoami(context.Context, struct{}) (who, error) {
	caller := toolcell.Caller()
	return who{caller.Account, caller.Tenant}, nil
}

type key struct {
	Key string `json:"key"`
}

type counter struct {
	Count uint64 `json:"count"`
}

func increment(_ context.Context, in key) (counter, error) {
	bucket, err := keyvalue.Open("")
	if err != nil {
		return counter{}, err
	}
	var before uint64
	if _, err := bucket.Get(in.Key, &before); err != nil {
		return counter{}, err
	}
	return counter{before + 1}, bucket.Set(in.Key, before+1)
}

type moment struct {
	Instant time.Time `json:"instant"`
	Zone    string    `json:"zone"`
}

func localTime(_ context.Context, in moment) (string, error) {
	zone, err := time.LoadLocation(in.Zone)
	if err != nil {
		return "", err
	}
	return in.Instant.In(zone).Format("2006-01-02 15:04"), nil
}

type scratched struct {
	Before int    `json:"before"`
	Text   string `json:"text"`
}

func scratch(_ context.Context, in text) (scratched, error) {
	before, err := os.ReadDir(os.TempDir())
	if err != nil {
		return scratched{}, err
	}
	temporary, err := os.CreateTemp("", "scratch")
	if err != nil {
		return scratched{}, err
	}
	defer temporary.Close()
	if _, err := temporary.WriteString(in.Text); err != nil {
		return scratched{}, err
	}
	data, err := os.ReadFile(temporary.Name())
	return scratched{len(before), string(data)}, err
}

func init() {
	toolcell.Describe(toolcell.Capability{Name: "behaviour-go", Description: "The behaviour suite.", Scratch: true})
	toolcell.Query(toolcell.Tool{Name: "echo", Description: "Returns its text."}, echo)
	toolcell.Query(toolcell.Tool{Name: "fail", Description: "Fails with a code."}, fail)
	toolcell.Query(toolcell.Tool{Name: "crash", Description: "Panics."}, crash)
	toolcell.Job(toolcell.Tool{Name: "count", Description: "Reports each step."}, count)
	toolcell.Query(toolcell.Tool{Name: "random", Description: "Returns a random number."}, random)
	toolcell.Query(toolcell.Tool{Name: "read_file", Description: "Reads a file."}, readFile)
	toolcell.Action(toolcell.Tool{Name: "write_file", Description: "Writes a file."}, writeFile)
	toolcell.Action(toolcell.Tool{Name: "fetch", Description: "Sends a request."}, fetch)
	toolcell.Query(toolcell.Tool{Name: "fetch_all", Description: "Sends GET requests at once."}, fetchAll)
	toolcell.Query(toolcell.Tool{Name: "env", Description: "Reads a variable."}, env)
	toolcell.Query(toolcell.Tool{Name: "whoami", Description: "Says who calls."}, whoami)
	toolcell.Action(toolcell.Tool{Name: "increment", Description: "Adds one to a key."}, increment)
	toolcell.Query(toolcell.Tool{Name: "local_time", Description: "Gives an instant in a time zone."}, localTime)
	toolcell.Query(toolcell.Tool{Name: "scratch", Description: "Writes a temporary file, and reads it back."}, scratch)
}

func main() {}
