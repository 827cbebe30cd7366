// What tests/slow/go.slow.mjs asks of the Go SDK beyond the behaviour suite.
package main

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"net/http"
	"os"
	"runtime"
	"strings"
	"sync"
	"time"

	"toolcell"
	"toolcell/keyvalue"
	_ "toolcell/wasihttp"
)

type none = struct{}

type tree struct {
	Label    string `json:"label"`
	Children []tree `json:"children,omitempty"`
}

type shapes struct {
	Count int               `json:"count" minimum:"1" description:"How many."`
	Unit  *string           `json:"unit" enum:"kg,lb"`
	Data  []byte            `json:"data,omitempty"`
	Tags  []string          `json:"tags,omitzero"`
	When  time.Time         `json:"when,omitzero"`
	Tree  *tree             `json:"tree,omitempty"`
	Names map[string]string `json:"names,omitempty"`
}

func mirror(_ context.Context, in shapes) (shapes, error) {
	return in, nil
}

func nothing(context.Context, none) ([]int, error) {
	return nil, nil
}

func infinity(context.Context, none) (float64, error) {
	return math.Inf(1), nil
}

func blocks(context.Context, none) (toolcell.Output, error) {
	return toolcell.Output{
		Content: []toolcell.Content{
			toolcell.Text("a\xffb"),
			toolcell.Image("image/png", []byte{1, 2}),
			toolcell.Audio("audio/wav", []byte{3}),
			toolcell.Block(map[string]string{"type": "resource_link", "uri": "notes://a", "name": "a"}),
			toolcell.Text(""),
		},
		Structured: map[string]int{"blocks": 5},
	}, nil
}

func busy(context.Context, none) (toolcell.Done, error) {
	failure := &toolcell.Failure{Code: "busy", Message: "it is busy", Retryable: true, Details: map[string]int{"queue": 3}}
	return toolcell.Done{}, fmt.Errorf("printing: %w", failure)
}

type terms struct {
	Folders     []toolcell.Folder
	Cwd         string
	HasDeadline bool
}

func call(ctx context.Context, _ none) (terms, error) {
	cwd, err := os.Getwd()
	deadline, ok := ctx.Deadline()
	return terms{toolcell.Folders(), cwd, ok && time.Until(deadline) > time.Second}, err
}

type file struct {
	Path  string `json:"path"`
	Write bool   `json:"write,omitempty"`
}

func touch(_ context.Context, in file) (toolcell.Done, error) {
	if in.Write {
		return toolcell.Done{}, os.WriteFile(in.Path, nil, 0o644)
	}
	_, err := os.Stat(in.Path)
	return toolcell.Done{}, err
}

type request struct {
	URL       string `json:"url"`
	Upload    int    `json:"upload,omitempty"`
	ContextMS int    `json:"context_ms,omitempty"`
	ClientMS  int    `json:"client_ms,omitempty"`
	Clone     bool   `json:"clone,omitempty"`
}

type response struct {
	Status int    `json:"status"`
	Length int64  `json:"length"`
	Digest string `json:"digest"`
	Echoed string `json:"echoed"`
}

func send(ctx context.Context, in request) (response, error) {
	if in.ContextMS > 0 {
		limited, cancel := context.WithTimeout(ctx, time.Duration(in.ContextMS)*time.Millisecond)
		defer cancel()
		ctx = limited
	}
	client := http.Client{Timeout: time.Duration(in.ClientMS) * time.Millisecond}
	if in.Clone {
		client.Transport = http.DefaultTransport.(*http.Transport).Clone()
	}
	outgoing, err := http.NewRequestWithContext(ctx, http.MethodPost, in.URL, bytes.NewReader(make([]byte, in.Upload)))
	if err != nil {
		return response{}, err
	}
	outgoing.Header.Set("X-Echo", "hello")
	incoming, err := client.Do(outgoing)
	if errors.Is(err, fs.ErrPermission) {
		return response{}, toolcell.Fail("recognised", "%v", err)
	}
	if err != nil {
		return response{}, err
	}
	defer incoming.Body.Close()
	hash := sha256.New()
	length, err := io.Copy(hash, incoming.Body)
	return response{incoming.StatusCode, length, fmt.Sprintf("%x", hash.Sum(nil)), incoming.Header.Get("X-Echo")}, err
}

type crowd struct {
	URL   string `json:"url"`
	Count int    `json:"count"`
}

// sendMany makes garbage beside each request, so that collections fall among the host's allocations.
func sendMany(ctx context.Context, in crowd) (toolcell.Done, error) {
	failures := make([]error, in.Count)
	var group sync.WaitGroup
	for i := range in.Count {
		group.Go(func() {
			_, failures[i] = send(ctx, request{URL: in.URL, Upload: 100_000})
		})
	}
	group.Wait()
	return toolcell.Done{}, errors.Join(failures...)
}

// workWhileWaiting returns the milliseconds that two goroutines need to pass values while a request goes unanswered.
func workWhileWaiting(ctx context.Context, in crowd) (int64, error) {
	ctx, cancel := context.WithCancel(ctx)
	ended := make(chan error)
	go func() {
		_, err := send(ctx, request{URL: in.URL})
		ended <- err
	}()
	time.Sleep(50 * time.Millisecond)
	start := time.Now()
	values := make(chan int)
	go func() {
		for i := range in.Count {
			values <- i
			runtime.Gosched()
		}
		close(values)
	}()
	for range values {
	}
	elapsed := time.Since(start)
	cancel()
	if err := <-ended; !errors.Is(err, context.Canceled) {
		return 0, fmt.Errorf("the request was not cancelled: %v", err)
	}
	return elapsed.Milliseconds(), nil
}

type stored struct {
	Keys    int  `json:"keys"`
	Same    bool `json:"same"`
	Deleted bool `json:"deleted"`
}

func store(context.Context, none) (stored, error) {
	bucket, err := keyvalue.Open("many")
	if err != nil {
		return stored{}, err
	}
	large := bytes.Repeat([]byte("0123456789abcdef"), 1<<16)
	err = errors.Join(bucket.SetBytes("large", large), bucket.SetBytes("gone", nil), bucket.Delete("gone"))
	for i := range 1500 {
		err = errors.Join(err, bucket.Set(fmt.Sprint("key", i), i))
	}
	same := true
	for range 20 {
		read, _, failure := bucket.GetBytes("large")
		same = same && bytes.Equal(read, large)
		err = errors.Join(err, failure)
	}
	_, found, failure := bucket.GetBytes("gone")
	keys, listing := bucket.Keys()
	return stored{len(keys), same, !found}, errors.Join(err, failure, listing)
}

type text struct {
	Text string `json:"text"`
}

// churn fills and frees the heap around a large argument, and then uses the WASI adapter, whose state must be whole.
func churn(_ context.Context, in text) (int, error) {
	var kept []string
	for i := range 400 {
		kept = append(kept[max(0, len(kept)-8):], strings.Repeat("x", 1<<20+i))
	}
	_, err := os.ReadDir("/data")
	return strings.Count(in.Text, "é"), err
}

type noteName struct {
	Name string `json:"name"`
}

func note(_ context.Context, in noteName) (string, error) {
	if in.Name == "none" {
		return "", fs.ErrNotExist
	}
	return "note " + in.Name, nil
}

func logo(context.Context, none) ([]byte, error) {
	return []byte{1, 2, 3}, nil
}

type reviewed struct {
	Code  string `json:"code" description:"What to review."`
	Style string `json:"style,omitempty"`
}

func review(_ context.Context, in reviewed) ([]toolcell.Message, error) {
	return []toolcell.Message{toolcell.User(toolcell.Text(in.Code)), toolcell.Assistant(toolcell.Image("image/png", []byte{1}))}, nil
}

func suggest(argument, typed string, others map[string]string) []string {
	return []string{argument, typed, others["code"]}
}

func init() {
	// A collection before the arguments arrive gives the allocator goals, which it may read the clock to meet.
	runtime.GC()
	toolcell.Describe(toolcell.Capability{
		Description: "Edge cases.",
		Needs:       []toolcell.Need{toolcell.NeedURL("https://api.example.com/", "to ask").Methods("POST").Header("Key", "${KEY}")},
	})
	about := func(name string) toolcell.Tool { return toolcell.Tool{Name: name, Description: "An edge case."} }
	toolcell.Query(about("mirror"), mirror)
	toolcell.Query(about("nothing"), nothing)
	toolcell.Query(about("infinity"), infinity)
	toolcell.Query(about("blocks"), blocks)
	toolcell.Query(about("call"), call)
	toolcell.Query(about("touch_in_query"), touch)
	toolcell.Query(about("store_in_query"), store)
	toolcell.Query(about("churn"), churn)
	toolcell.Action(toolcell.Tool{Name: "busy", Description: "Fails.", Title: "Busy", Destructive: true, Record: "Print"}, busy)
	toolcell.Action(about("touch"), touch)
	toolcell.Action(about("send"), send)
	toolcell.Action(about("send_many"), sendMany)
	toolcell.Action(about("work_while_waiting"), workWhileWaiting)
	toolcell.Action(about("store"), store)
	toolcell.AddResource(toolcell.Resource{Name: "note", Description: "A note.", URI: "notes://{name}", Complete: suggest}, note)
	toolcell.AddResource(toolcell.Resource{Name: "logo", Description: "A logo.", URI: "logo://one", MIMEType: "image/png"}, logo)
	toolcell.AddPrompt(toolcell.Prompt{Name: "review", Description: "Asks for a review.", Complete: suggest}, review)
}

func main() {}
