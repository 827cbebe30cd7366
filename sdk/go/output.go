package toolcell

// Done is the result of a tool that has nothing to say. The caller gets the text "Done.".
type Done = struct{}

// Output is a result with several parts, or with images and sound. A tool that returns one has no output schema.
type Output struct {
	Content []Content
	// Structured, unless nil, must be an object in JSON.
	Structured any
}

// Content is one block of an [Output] or a [Message].
type Content struct {
	kind     contentKind
	text     string
	mimeType string
	data     []byte
	block    any
}

// contentKind has the order of the cases of `content` in capability.wit.
type contentKind uint32

const (
	textContent contentKind = iota
	imageContent
	audioContent
	otherContent
)

// Text is a block of text.
func Text(text string) Content {
	return Content{kind: textContent, text: text}
}

// Image is an image of a type such as "image/png".
func Image(mimeType string, data []byte) Content {
	return Content{kind: imageContent, mimeType: mimeType, data: data}
}

// Audio is sound of a type such as "audio/wav".
func Audio(mimeType string, data []byte) Content {
	return Content{kind: audioContent, mimeType: mimeType, data: data}
}

// Block is another of MCP's content blocks, such as a resource link, as a value to write in JSON.
func Block(block any) Content {
	return Content{kind: otherContent, block: block}
}

// json is the block as MCP writes it.
func (c Content) json() (string, error) {
	switch c.kind {
	case textContent:
		return encode(map[string]any{"type": "text", "text": c.text})
	case imageContent:
		return encode(map[string]any{"type": "image", "mimeType": c.mimeType, "data": c.data})
	case audioContent:
		return encode(map[string]any{"type": "audio", "mimeType": c.mimeType, "data": c.data})
	}
	return encode(c.block)
}
