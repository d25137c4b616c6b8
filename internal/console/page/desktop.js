import { follow, Loop, routeOf } from "./api.js";
import { failure, fill, make } from "./dom.js";

/** @import {Machine} from "./api.js" */

/** The tab with a machine's screen. It takes no input. */
export class Desktop {
  element = make("div", "screen", make("p", "dim", "Waiting for the first picture…"));

  /** @param {Machine} machine */
  constructor(machine) {
    const picture = Object.assign(make("img"), { alt: `The screen of ${machine.name}` });
    const show = (/** @type {{png: string}[]} */ frames) => {
      if (frames.length === 0) return;
      picture.src = `data:image/png;base64,${frames[frames.length - 1].png}`;
      if (!picture.parentNode) fill(this.element, picture, make("p", "dim", "Live. You only watch: nothing that you do here reaches the machine."));
    };
    this.loop = new Loop((signal) => follow(routeOf(machine, "screen"), signal, show),
      (error) => fill(this.element, failure("The screen cannot be read", error)), () => 3000);
  }
}
