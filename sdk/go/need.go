package toolcell

import (
	"encoding/json"
	"maps"
)

// Need is something that `toolcell add` shows, with its reason, and offers to grant.
type Need struct {
	facts needFacts
}

type needFacts struct {
	Kind    string            `json:"kind"`
	Reason  string            `json:"reason"`
	Guest   string            `json:"guest,omitempty"`
	Write   bool              `json:"write,omitempty"`
	URL     string            `json:"url,omitempty"`
	Methods []string          `json:"methods,omitempty"`
	Headers map[string]string `json:"headers,omitempty"`
	Name    string            `json:"name,omitempty"`
}

// NeedRead asks for a folder to read, which appears at the path guest.
func NeedRead(guest, reason string) Need {
	return Need{needFacts{Kind: "folder", Guest: guest, Reason: reason}}
}

// NeedWrite asks for a folder to read and write.
func NeedWrite(guest, reason string) Need {
	return Need{needFacts{Kind: "folder", Guest: guest, Write: true, Reason: reason}}
}

// NeedURL asks for GET and HEAD requests to a URL and those below it.
func NeedURL(url, reason string) Need {
	return Need{needFacts{Kind: "url", URL: url, Reason: reason}}
}

// NeedSecret asks for a secret to read with os.Getenv. [Need.Header] is safer where it will do.
func NeedSecret(name, reason string) Need {
	return Need{needFacts{Kind: "secret", Name: name, Reason: reason}}
}

// NeedKeyValue asks for a key-value store.
func NeedKeyValue(reason string) Need {
	return Need{needFacts{Kind: "keyvalue", Reason: reason}}
}

// Methods makes a URL's need one for these methods instead.
func (n Need) Methods(methods ...string) Need {
	n.facts.Methods = methods
	return n
}

// Header has the host add a header to a URL's requests, such as "Bearer ${TOKEN}". The tool never sees the secret.
func (n Need) Header(name, value string) Need {
	headers := map[string]string{}
	maps.Copy(headers, n.facts.Headers)
	headers[name] = value
	n.facts.Headers = headers
	return n
}

// MarshalJSON gives the need as a manifest holds it.
func (n Need) MarshalJSON() ([]byte, error) {
	return json.Marshal(n.facts)
}
