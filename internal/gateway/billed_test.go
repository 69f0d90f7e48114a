package gateway

import (
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/openai/openai-go/v3"
)

func TestRoutesWithNoTextForTheModelPassAndAreCharged(t *testing.T) {
	const (
		drawn = `"usage":{"input_tokens":1000,"input_tokens_details":{"text_tokens":900,"image_tokens":100},"output_tokens":2000,"total_tokens":3000}`
		heard = `"usage":{"type":"tokens","input_tokens":1000,"input_token_details":{"text_tokens":0,"audio_tokens":1000},"output_tokens":100,"total_tokens":1100}`
	)
	ctx := t.Context()
	for name, c := range map[string]struct {
		kind, reply string
		nanoUSD     int64
		call        func(openai.Client) error
	}{
		"an embedding": {"application/json", `{"data":[],"usage":{"prompt_tokens":1000,"total_tokens":1000}}`, 20_000, func(c openai.Client) error {
			input := openai.EmbeddingNewParamsInputUnion{OfString: openai.String(attack)}
			_, err := c.Embeddings.New(ctx, openai.EmbeddingNewParams{Model: "text-embedding-3-small", Input: input})
			return err
		}},
		"an image": {"application/json", `{"data":[],` + drawn + `}`, 85_500_000, func(c openai.Client) error {
			_, err := c.Images.Generate(ctx, openai.ImageGenerateParams{Model: "gpt-image-1", Prompt: attack})
			return err
		}},
		"an edit": {"application/json", `{"data":[],` + drawn + `}`, 85_500_000, func(c openai.Client) error {
			image := openai.ImageEditParamsImageUnion{OfFile: strings.NewReader("\x89PNG")}
			_, err := c.Images.Edit(ctx, openai.ImageEditParams{Model: "gpt-image-1", Prompt: attack, Image: image})
			return err
		}},
		"a transcription": {"application/json", `{"text":"Hello",` + heard + `}`, 7_000_000, func(c openai.Client) error {
			_, err := c.Audio.Transcriptions.New(ctx, openai.AudioTranscriptionNewParams{Model: "gpt-4o-transcribe", File: strings.NewReader("RIFF")})
			return err
		}},
		"a streamed transcription": {"text/event-stream", frame("transcript.text.done", `,"text":"Hello",%s`, heard), 7_000_000, func(c openai.Client) error {
			stream := c.Audio.Transcriptions.NewStreaming(ctx, openai.AudioTranscriptionNewParams{Model: "gpt-4o-transcribe", File: strings.NewReader("RIFF")})
			for stream.Next() {
				_ = stream.Current()
			}
			return stream.Err()
		}},
	} {
		r := newRig(t, "budget: {task_usd: 1}", withLedger(t))
		r.handle(answering(200, c.kind, c.reply))
		if err := c.call(setup{url: r.url, id: "c"}.openAI()); err != nil {
			t.Fatalf("%s: %v", name, err)
		}
		<-r.handled
		if charges := r.journey(t, "c").Charges; len(charges) != 1 || charges[0].Provisional || charges[0].NanoUSD == nil || *charges[0].NanoUSD != c.nanoUSD {
			t.Errorf("%s: %+v", name, charges)
		}
	}
}

func TestSpeechIsPassedOnAsItComes(t *testing.T) {
	for _, cut := range []bool{false, true} {
		r, playing := newRig(t, "", withLedger(t)), make(chan struct{})
		r.handle(func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Type", "audio/mpeg")
			_, _ = io.WriteString(flushing{w}, "ID3")
			if <-playing; cut {
				panic(http.ErrAbortHandler)
			}
			_, _ = io.WriteString(w, "the rest")
		})
		client := setup{url: r.url, id: "c"}.openAI()
		resp, err := client.Audio.Speech.New(t.Context(), openai.AudioSpeechNewParams{Model: "gpt-4o-mini-tts", Input: attack})
		if err != nil {
			t.Fatal(err)
		}
		close(playing)
		audio, err := io.ReadAll(resp.Body)
		if _ = resp.Body.Close(); (err != nil) != cut || !cut && string(audio) != "ID3the rest" {
			t.Errorf("got %q, %v", audio, err)
		}
		if charges := r.journey(t, "c").Charges; len(charges) != 1 || charges[0].Model != "gpt-4o-mini-tts" || charges[0].Provisional != cut {
			t.Errorf("%+v", charges)
		}
	}
}
